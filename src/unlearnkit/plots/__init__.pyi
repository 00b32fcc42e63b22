from . import diagrams as diagrams, style as style
from .auditing import audits as audits, lifts as lifts, overlaps as overlaps, recovery as recovery
from .classes import (
    answers as answers,
    attention as attention,
    feature_maps as feature_maps,
    gallery as gallery,
    gap_against_latency as gap_against_latency,
    label_changes as label_changes,
    phases as phases,
    tradeoff as tradeoff,
)
from .importance import (
    importance_map as importance_map,
    risk_by_layer as risk_by_layer,
    risk_curves as risk_curves,
    shrinkage as shrinkage,
)
from .students import (
    comparison as comparison,
    exam_overview as exam_overview,
    forest as forest,
    learning_curve as learning_curve,
    predictions_by_item as predictions_by_item,
    profiles as profiles,
    roc as roc,
    scatter_panels as scatter_panels,
    sensitivities as sensitivities,
    sensitivity as sensitivity,
)
