from .api.run import UserError as UserError
from .api.run import run_ablation as run_ablation
from .api.run import run_effects as run_effects
from .api.run import run_final as run_final
from .api.run import run_sweep as run_sweep
from .api.study import Study as Study
from .api.study import load_study as load_study
