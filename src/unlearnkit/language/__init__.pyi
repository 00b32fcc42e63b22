from .experiment import Experiment as Experiment, prepare as prepare, sweep as sweep
from .facts import Fact as Fact, Facts as Facts, biographies as biographies
from .methods import METHODS as METHODS
from .models import Teaching as Teaching, load as load, reply as reply, teach as teach, tiny as tiny
from .reading import read as read
from .request import forget as forget
from .scoring import answer_losses as answer_losses
from .shards import Shards as Shards
