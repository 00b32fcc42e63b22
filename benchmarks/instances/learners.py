"""Learners that this library did not make, and two real data sets to train them on."""

from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn
from xgboost import XGBClassifier

from unlearnkit import cd


def xgboost(x: Any, y: Any, seed: int, **settings: Any) -> Any:
    return XGBClassifier(random_state=seed, n_jobs=1, **settings).fit(x, y)


def forest(x: Any, y: Any, seed: int, **settings: Any) -> Any:
    return RandomForestClassifier(random_state=seed, **settings).fit(x, y)


def logistic(x: Any, y: Any, seed: int, **settings: Any) -> Any:
    return make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000, **settings)).fit(x, y)


def network(
    x: Any, y: Any, seed: int, width: int = 128, rate: float = 0.1, epochs: int = 60
) -> Any:
    """Two hidden layers, trained by SGD. It is returned as a function, which scales its inputs."""
    torch.manual_seed(seed)
    scaler = StandardScaler().fit(x)
    inputs, labels = torch.tensor(scaler.transform(x)).float(), torch.tensor(np.array(y))
    layers = nn.Sequential(
        *(nn.Linear(x.shape[1], width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()),
        nn.Linear(width, int(labels.max()) + 1),
    )
    optimiser = torch.optim.SGD(layers.parameters(), rate, momentum=0.9, fused=True)
    for _ in range(epochs):
        for rows in torch.randperm(len(labels)).tensor_split(1 + len(labels) // 200):
            optimiser.zero_grad()
            nn.functional.cross_entropy(layers(inputs[rows]), labels[rows]).backward()
            optimiser.step()
    return lambda new: (
        layers(torch.tensor(scaler.transform(new)).float()).double().softmax(1).detach()
    )


LEARNERS = {
    "XGBoost": xgboost,
    "Random forest": forest,
    "Logistic regression": logistic,
    "Network": network,
}
# Settings with which an honest vendor might retrain, unknown to the auditor: gentler and harsher.
OTHER_SETTINGS = {
    "XGBoost": [
        {"max_depth": 3, "learning_rate": 0.1, "subsample": 0.7},
        {"max_depth": 8, "n_estimators": 150, "colsample_bytree": 0.5},
    ],
    "Random forest": [
        {"min_samples_leaf": 5},
        {"n_estimators": 60, "max_features": 0.3, "criterion": "entropy"},
    ],
    "Logistic regression": [{"C": 0.03}, {"C": 30}],
    "Network": [{"width": 48, "rate": 0.03, "epochs": 30}, {"width": 192, "rate": 0.05}],
}


def digits() -> tuple[pd.DataFrame, pd.Series]:
    return load_digits(return_X_y=True, as_frame=True)


@cache
def answers() -> tuple[pd.DataFrame, pd.Series, pd.Series]:
    """ASSISTments 2009: each answer's features, whether it was right, and who gave it.

    The features describe the item, and the student's answers that stand earlier in the file.
    """
    exam = cd.load("assist2009")
    log = pd.DataFrame({"student": exam.student_index, "item": exam.item_index})
    log["skill"] = exam.q_matrix.argmax(axis=1)[exam.item_index]
    log["right"] = exam.correct.astype(int)
    x = log[["item", "skill"]].assign(skills=exam.q_matrix.sum(axis=1)[exam.item_index])
    for name, keys in (("all", ["student"]), ("skill", ["student", "skill"]), ("item", ["item"])):
        earlier = log.groupby(keys)["right"]
        x[f"{name}: answers"] = earlier.cumcount()
        x[f"{name}: right"] = (earlier.cumsum() - log["right"] + 1) / (earlier.cumcount() + 2)
    return x, log["right"], log["student"]
