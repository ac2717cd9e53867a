"""The splitters of `sklearn.cross_validation`, which were given the data and then iterated."""

from typing import Any

import numpy as np
from sklearn import model_selection
from sklearn.utils import check_random_state

__all__ = ["KFold", "LeaveOneOut", "ShuffleSplit", "StratifiedKFold", "StratifiedShuffleSplit"]

_Splits = list[tuple[np.ndarray, np.ndarray]]


def KFold(n: int, n_folds: int = 3, shuffle: bool = False, random_state: Any = None) -> _Splits:
    splitter = model_selection.KFold(int(n_folds), shuffle=shuffle, random_state=random_state if shuffle else None)
    return list(splitter.split(np.arange(n)))


def LeaveOneOut(n: int) -> _Splits:
    return KFold(n, n)


def StratifiedKFold(y: Any, n_folds: int = 3, shuffle: bool = False, random_state: Any = None) -> _Splits:
    """Each class was cut into folds by itself. Today's splitter also evens out the folds' sizes."""
    labels = np.asarray(y)
    generator = check_random_state(random_state)
    folds = np.zeros(len(labels), int)
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        for fold, (_, test) in enumerate(KFold(max(len(members), n_folds), n_folds, shuffle, generator)):
            folds[members[test[test < len(members)]]] = fold
    return [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in range(n_folds)]


def ShuffleSplit(
    n: int, n_iter: int = 10, test_size: Any = 0.1, train_size: Any = None, random_state: Any = None
) -> _Splits:
    sizes = {"test_size": test_size, "train_size": train_size}
    return list(model_selection.ShuffleSplit(n_iter, random_state=random_state, **sizes).split(np.arange(n)))


def StratifiedShuffleSplit(
    y: Any, n_iter: int = 10, test_size: Any = 0.1, train_size: Any = None, random_state: Any = None
) -> _Splits:
    sizes = {"test_size": test_size, "train_size": train_size}
    return list(model_selection.StratifiedShuffleSplit(n_iter, random_state=random_state, **sizes).split(y, y))
