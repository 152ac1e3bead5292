"""Data to try the models on. Nothing is downloaded."""

from polytask.datasets._digits import DigitsDataset, load_multiview_digits
from polytask.datasets._hospitals import make_hospital_stays
from polytask.datasets._multiview import MultiviewDataset, make_multiview_multitask
from polytask.datasets._subspace import SubspaceDataset, make_shared_subspace

__all__ = [
    "DigitsDataset",
    "MultiviewDataset",
    "SubspaceDataset",
    "load_multiview_digits",
    "make_hospital_stays",
    "make_multiview_multitask",
    "make_shared_subspace",
]
