"""Binary encoding of a manifest's labels as patients and controls."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from bench.core.errors import BenchError, format_truncated_list
from bench.core.options import format_option
from bench.datasets.normalization import normalize_category
from bench.datasets.options import CohortOptions, Labels


@dataclass(frozen=True)
class LabelEncoding:
    """Labels of the positive and the negative class, as the user wrote them."""

    patients: list[str]
    controls: list[str]

    @property
    def classes(self) -> dict[str, int]:
        """Class (1 for patients, 0 for controls) of each normalized label."""
        patients = map(normalize_category, self.patients)
        controls = map(normalize_category, self.controls)
        return dict.fromkeys(patients, 1) | dict.fromkeys(controls, 0)

    def __str__(self) -> str:
        return f"{'+'.join(self.patients)} vs {'+'.join(self.controls)}"


def resolve_label_encoding(
    values: Sequence[str], options: CohortOptions, require_both_classes: bool = True
) -> LabelEncoding:
    """Apply `options.positive` and `options.negative` to the label column `values`.

    Only the labels 0 and 1 have a default encoding. Unless `require_both_classes`, such a column
    may lack either class.
    """
    counts = Counter(label for value in values if (label := normalize_category(value)))
    formatted_counts = format_truncated_list(
        [f"{label} ({count})" for label, count in counts.most_common()], 10
    )
    summary = f"the labels are {formatted_counts or 'all missing'}"
    if (
        not require_both_classes
        and counts.keys() <= {"0", "1"}
        and not (options.positive or options.negative)
    ):
        return LabelEncoding(["1"], ["0"])
    if len(counts) < 2:
        raise BenchError(f"patients and controls are both needed, but {summary}")
    patients = split_values(options.positive, values)
    controls = split_values(options.negative, values)
    for name, labels in (("positive", patients), ("negative", controls)):
        if absent := [label for label in labels if normalize_category(label) not in counts]:
            raise BenchError(f"{format_option(name, absent[0])} matches no subject; {summary}")
    positive = set(map(normalize_category, patients))
    negative = set(map(normalize_category, controls))
    if overlap := positive & negative:
        raise BenchError(
            f"{format_option('positive')} and {format_option('negative')} contain the same label, "
            f"{min(overlap)}"
        )
    if patients and controls:
        return LabelEncoding(patients, controls)

    remaining = sorted(counts.keys() - positive - negative)
    if not (patients or controls) and len(remaining) == 2:
        if remaining == ["0", "1"]:
            return LabelEncoding(["1"], ["0"])
        raise BenchError(
            f"{summary}. Specify the patients' label with {format_option('positive', 'LABEL')}"
        )
    if len(remaining) != 1:
        raise BenchError(
            f"{summary}. Select two classes with {format_option('positive', 'PATIENTS')} and "
            f"{format_option('negative', 'CONTROLS')}, which take comma-separated labels, or use "
            f"{format_option('classes')} for multiclass classification"
        )
    return LabelEncoding(patients or remaining, controls or remaining)


def split_values(option_value: Labels | None, column_values: Sequence[str]) -> list[str]:
    """Split `option_value` at commas, except those that are part of one of `column_values`."""
    if option_value is None:
        return []
    if not isinstance(option_value, str):
        items = option_value if isinstance(option_value, Iterable) else [option_value]
        return sorted(map(str, items), key=normalize_category)
    known_values = {value.casefold() for value in column_values}
    parts, values = option_value.split(","), []
    while parts:
        count = len(parts)
        while count > 1 and ",".join(parts[:count]).strip().casefold() not in known_values:
            count -= 1
        values.append(",".join(parts[:count]).strip())
        parts = parts[count:]
    return sorted(filter(None, values), key=normalize_category) or [option_value]
