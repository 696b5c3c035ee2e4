"""Generated flows, standing in for your training data and your known attacks."""

from pathlib import Path

import numpy as np
import pandas as pd

folder, rng = Path(__file__).parent, np.random.default_rng(0)
flows = {"seconds": rng.lognormal(1, 0.3, 2000), "packets": rng.poisson(40, 2000)}
attacks = {"seconds": [0.1, 95.0, 600.0], "packets": [2, 45, 9000]}
pd.DataFrame(flows).to_csv(folder / "train.csv", index=False)
pd.DataFrame(attacks).to_csv(folder / "attacks.csv", index=False)
