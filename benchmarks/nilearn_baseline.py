"""Five-fold cross-validation of tangent connectivity, as written with nilearn and scikit-learn.

python benchmarks/nilearn_baseline.py MANIFEST
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from nilearn.connectome import ConnectivityMeasure
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

if __name__ == "__main__":
    manifest = Path(sys.argv[1])
    table = pd.read_csv(manifest)
    series = [np.load(manifest.with_name(name)) for name in table["path"]]
    tangent = ConnectivityMeasure(kind="tangent", vectorize=True, discard_diagonal=True)
    pipeline = make_pipeline(tangent, LogisticRegressionCV())
    print(cross_val_score(pipeline, series, table["label"], scoring="roc_auc").mean())
