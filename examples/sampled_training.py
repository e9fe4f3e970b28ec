"""Train on sampled subgraphs of a simulated city, in two processes.

python examples/sampled_training.py
torchrun --nproc-per-node 2 examples/sampled_training.py
"""

from torch_stden import Forecaster
from torch_stden.datasets import simulate_city

if __name__ == "__main__":  # Each process runs this script.
    dataset = simulate_city(size=8, days=5)
    forecaster = Forecaster(patch_edges=64, halo=2, epoch_steps=10, accelerator="cpu", devices=2)
    forecaster.fit(dataset)
    if forecaster.is_global_zero:
        metrics = forecaster.evaluate()  # on the whole graph
        print(f"Simulated city, test MAE: {metrics['test']['mae']:.2f}")
        for name, scores in metrics["baselines"].items():
            print(f"{name}: {scores['mae']:.2f}")
