from .classifier import FewShotClassifier as FewShotClassifier
from .data.feature_files import load_features as load_features
from .data.features import Features as Features
from .episodes import Episodes as Episodes
from .experiments.comparison import evaluate as evaluate
from .methods.base import Base as Base
from .methods.base import Method as Method
from .reporting.episode import plot_episode as plot_episode
