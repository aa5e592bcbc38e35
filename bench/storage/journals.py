"""Optuna journal files of hyperparameter searches, readable by optuna-dashboard.

Only the main process accesses a journal, so a cluster needs no shared file system.
"""

import logging
import os
from pathlib import Path
from typing import Any

import optuna
from filelock import FileLock, Timeout
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend
from optuna.trial import TrialState

logger = logging.getLogger(__name__)


class SearchJournal:
    """Trial log of one fold's search. Reading and appending require `lock`."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path = path
        self.lock: Any = FileLock(path.with_suffix(".lock"))

    def try_acquire_lock(self) -> bool:
        """Acquire `lock` without blocking, and return whether that succeeded."""
        try:
            self.lock.acquire(blocking=False)
        except Timeout:
            return False
        return True

    def open_study(self, name: str) -> optuna.Study:
        """Load the journal's Optuna study, or create one called `name`."""
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        storage = self._open_storage()
        name = next(iter(optuna.get_all_study_names(storage)), name)
        study = optuna.create_study(
            storage=storage, study_name=name, direction="maximize", load_if_exists=True
        )
        for trial in study.get_trials(states=[TrialState.RUNNING]):  # left by an interrupted run
            study.tell(trial.number, state=TrialState.FAIL)
        return study

    def archive_file(self, suffix: str) -> Path:
        """Rename the journal to end in `suffix`, so that the next run restarts the search."""
        return self.path.replace(self.path.with_suffix(suffix))

    def _open_storage(self) -> JournalStorage:
        if self.path.exists():  # an interrupted write leaves a partial last line
            os.truncate(self.path, self.path.read_bytes().rfind(b"\n") + 1)
        try:
            return JournalStorage(JournalFileBackend(str(self.path), lock_obj=self.lock))
        except (ValueError, KeyError, TypeError) as error:
            archive_name = self.archive_file(".damaged").name
            logger.info(
                f"{self.path} is corrupt ({error}). It was renamed to {archive_name}, and its "
                "trials will be repeated."
            )
            return self._open_storage()
