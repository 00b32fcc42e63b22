"""How often each domain's audit accuses an honest method, and how often it lets an impostor pass.

The audits' constants were chosen on seeds below 200.
"""

from benchmarks.impostors import DOMAINS
from benchmarks.records import counted, save, save_provenance
from unlearnkit.experiments.jobs import Rows, Runner

SEEDS = range(200, 220)
HONEST_SEEDS = range(200, 260)  # a rate near 5% takes more runs to measure
TITLES = {"cd": "Students", "vision": "Classes", "instances": "Examples", "language": "Facts"}
METHODS = {
    "honest": "Retraining, with another seed",
    "nothing": "Doing nothing",
    "wreck": "Wrecking the model",
    "scale": "Scaling its outputs",
    "top_answer": "Showing only its top answer",
    "part": "Forgetting half of the request",
}


def audited(domain: str, seed: int) -> Rows:
    run = DOMAINS[domain].prepare(seed)
    methods = DOMAINS[domain].methods(run)
    table = run.audit(list(methods.values()) if seed in SEEDS else methods["honest"])
    table = table[["verdict", "reason"]].reset_index()
    return table.assign(domain=domain, seed=seed).to_dict("records")


def main() -> None:
    cells = [{"domain": domain, "seed": seed} for seed in HONEST_SEEDS for domain in DOMAINS]
    runs = Runner(-1).run(audited, cells, "audits")
    save("audit-rates-runs", runs)
    table = runs.groupby(["method", "domain"])["verdict"].agg(counted).unstack()
    table = table.loc[list(METHODS), list(TITLES)].rename(index=METHODS, columns=TITLES)
    save("audit-rates", table.rename_axis("Method").reset_index())
    data = "A simulated exam, scikit-learn's digits, and made-up people"
    seeds = f"{HONEST_SEEDS[0]} to {HONEST_SEEDS[-1]}"
    save_provenance("audit-rates", data, [seeds], also=("xgboost", "transformers"))


if __name__ == "__main__":
    main()
