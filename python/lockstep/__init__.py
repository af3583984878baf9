"""lockstep, a data-parallel trainer. The work is done by a native executable, which this package carries.

Only `save_model`, `fit` and `Run.state_dict` need PyTorch, and they import it when they are called.
"""

from lockstep._error import Error, Interrupted
from lockstep._folders import configs_folder, native_folder
from lockstep._modules import fit, save_model
from lockstep._run import Run, train

__all__ = ["Error", "Interrupted", "Run", "configs_folder", "fit", "native_folder", "save_model", "train"]
