from .auditing import audit as audit
from .data import (
    digits as digits,
    mislabelled as mislabelled,
    part_of_class as part_of_class,
    poisoned as poisoned,
)
from .examples import Examples as Examples
from .experiment import Experiment as Experiment
from .methods import METHODS as METHODS, noise_for as noise_for
from .preparing import memorisation as memorisation, prepare as prepare, sweep as sweep
from .request import forget as forget
from .sharded import Sharded as Sharded
from .trainers import Loop as Loop
from .training import Training as Training, accuracy as accuracy, train as train
