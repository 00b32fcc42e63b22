from . import searching as searching
from .auditing import Audit as Audit, Auditor as Auditor, audit as audit
from .datasets import (
    DATASETS as DATASETS,
    DataUnavailableError as DataUnavailableError,
    SimulatedDataWarning as SimulatedDataWarning,
    load as load,
    simulate as simulate,
)
from .exam import Exam as Exam
from .experiment import (
    GRIDS as GRIDS,
    Experiment as Experiment,
    Runner as Runner,
    best_settings as best_settings,
    grid as grid,
    interval as interval,
    latex as latex,
    prepare as prepare,
    study as study,
    summary as summary,
    sweep as sweep,
)
from .methods import (
    METHODS as METHODS,
    ImportanceCache as ImportanceCache,
    importance as importance,
)
from .mia import (
    Attack as Attack,
    Split as Split,
    auc_and_accuracy as auc_and_accuracy,
    gap_closed as gap_closed,
    rtrr as rtrr,
    split as split,
    utility as utility,
)
from .models.diagnosis import DiagnosisModel as DiagnosisModel
from .models.enrolment import enrol as enrol
from .models.neuralcd import KSCD as KSCD, KaNCD as KaNCD, NeuralCDM as NeuralCDM
from .models.privacycd import PrivacyCD as PrivacyCD
from .models.sisa import ShardedModel as ShardedModel, train_sharded as train_sharded
from .models.storage import load_model as load_model, save_model as save_model
from .models.tally import Tally as Tally
from .models.training import Settings as Settings, learning_curve as learning_curve, train as train
from .reading import ReadingWarning as ReadingWarning, read as read
from .register.folder import Outcome as Outcome, Register as Register
from .register.record import VerificationError as VerificationError
from .reproduction import reproduce as reproduce
from .requests import Request as Request, forget as forget
from .searching import search as search
