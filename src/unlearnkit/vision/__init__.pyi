from . import (
    auditing as auditing,
    baselines as baselines,
    experiment as experiment,
    photos as photos,
)
from .auditing import audit as audit, audit_verdicts as audit_verdicts, recalibrate as recalibrate
from .baselines.retaining import scrub as scrub
from .data.datasets import (
    DATASETS as DATASETS,
    DataUnavailableError as DataUnavailableError,
    EmbeddedDataWarning as EmbeddedDataWarning,
    load as load,
)
from .data.images import ImageData as ImageData, Split as Split
from .experiment import (
    Experiment as Experiment,
    Runner as Runner,
    best_settings as best_settings,
    grid as grid,
    latex as latex,
    prepare as prepare,
    summary as summary,
    sweep as sweep,
)
from .metrics import (
    Yardstick as Yardstick,
    boundary_distance as boundary_distance,
    features as features,
    gap as gap,
    label_changes as label_changes,
    mia as mia,
    outcome as outcome,
    predict as predict,
)
from .networks.convolutional import ResNet20 as ResNet20, SmallCNN as SmallCNN
from .networks.fitting import Schedule as Schedule
from .networks.frozen import as_table as as_table
from .networks.storage import (
    Card as Card,
    load_model as load_model,
    pretrained as pretrained,
    save_model as save_model,
)
from .networks.training import fine_tune as fine_tune, train as train
from .networks.vit import ViT as ViT, attention_rollout as attention_rollout
from .networks.wrapping import read_class as read_class, wrap as wrap
from .unlearning.class_sums import ClassSums as ClassSums
from .unlearning.methods import METHODS as METHODS, forget as forget
from .unlearning.regrowth import regrow as regrow
from .unlearning.repainting import stand_ins as stand_ins
