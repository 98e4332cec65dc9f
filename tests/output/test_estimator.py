import pickle

import numpy as np
import pandas as pd
import pytest

import biosym

pytestmark = pytest.mark.slow

pytest.importorskip("sklearn")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_it_passes_scikit_learns_checks():
    from sklearn.utils.estimator_checks import check_estimator

    results = check_estimator(biosym.SymbolicRegressor(effort=0.002, workers=1, known_laws=False))
    assert sum(each["status"] == "passed" for each in results) > 40


def test_pipelines_cross_validation_and_pickles(made):
    from sklearn.model_selection import KFold, cross_val_score
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import MaxAbsScaler

    table = pd.read_csv(made.ENZYME)
    X, y, estimator = table[["S"]], table["v"], biosym.SymbolicRegressor(**made.QUICK)
    folds = KFold(3, shuffle=True, random_state=0)
    assert cross_val_score(make_pipeline(MaxAbsScaler(), estimator), X, y, cv=folds).min() > 0.99
    copy = pickle.loads(pickle.dumps(estimator.fit(X, y)))
    assert copy.expression_ == "98.89*S/(29.38 + S)" and copy.model_.name == "Michaelis-Menten"
    np.testing.assert_array_equal(copy.predict(X), estimator.predict(X))
