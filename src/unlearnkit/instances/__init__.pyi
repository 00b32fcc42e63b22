from .data import (
    digits as digits,
    mislabelled as mislabelled,
    part_of_class as part_of_class,
    poisoned as poisoned,
)
from .examples import Examples as Examples
from .experiment import (
    Experiment as Experiment,
    memorisation as memorisation,
    prepare as prepare,
    sweep as sweep,
)
from .methods import METHODS as METHODS, noise_for as noise_for
from .request import forget as forget
from .training import Training as Training, accuracy as accuracy, train as train
