from sklearn.svm import SVC

import bench


class MySVM(bench.SklearnMethod):
    C = bench.setting(1.0, "inverse strength of the penalty", late=True)
    space = {"C": [0.1, 1.0, 10.0]}

    def estimator(self) -> SVC:
        return SVC(C=self.C)
