from .baselines.scrubbing import scrub as scrub
from .data.datasets import (
    DATASETS as DATASETS,
    DataUnavailableError as DataUnavailableError,
    EmbeddedDataWarning as EmbeddedDataWarning,
    load as load,
)
from .data.images import ImageData as ImageData, Split as Split
from .evaluation.experiment import Experiment as Experiment, prepare as prepare
from .evaluation.findings import audit_verdicts as audit_verdicts
from .evaluation.geometry import (
    boundary_distance as boundary_distance,
    features as features,
    label_changes as label_changes,
    predict as predict,
)
from .evaluation.metrics import Yardstick as Yardstick, gap as gap, mia as mia, verdict as verdict
from .evaluation.recovery import audit as audit, recalibrate as recalibrate
from .evaluation.sweeps import (
    Runner as Runner,
    best_settings as best_settings,
    grid as grid,
    summary as summary,
    sweep as sweep,
)
from .networks.convolutional import ResNet20 as ResNet20, SmallCNN as SmallCNN
from .networks.fine_tuning import fine_tune as fine_tune
from .networks.schedules import Schedule as Schedule
from .networks.shipped import pretrained as pretrained
from .networks.storage import Card as Card, load_model as load_model, save_model as save_model
from .networks.training import train as train
from .networks.vit import ViT as ViT, attention_rollout as attention_rollout
from .networks.wrapping import read_class as read_class, wrap as wrap
from .unlearning.class_sums import ClassSums as ClassSums
from .unlearning.methods import METHODS as METHODS, forget as forget
from .unlearning.regrowth import regrow as regrow
from .unlearning.repainting import stand_ins as stand_ins
