import math

import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.utils import stochastic_blockmodel_graph

from torch_stden.loader import dataflow
from torch_stden.nn.blocks import BlockGNN, SupervisedHead, UnsupervisedHead


def fixed(head_class, table, flow=None, **options):
    """A head whose overridden ``embed`` reads a table."""

    class Fixed(head_class):
        def embed(self, seeds):
            return table[seeds]

    return Fixed(BlockGNN("sage", [1, table.size(1)]), flow, **options)


@pytest.fixture
def communities():
    edge_index = stochastic_blockmodel_graph([20] * 6, 0.4 * torch.eye(6))
    return Data(edge_index=edge_index, num_nodes=120)


def train(head, *batch):
    optimizer = torch.optim.Adam(head.parameters(), lr=0.02)
    for _ in range(40):
        optimizer.zero_grad()
        head(*batch).loss.backward()
        optimizer.step()


@pytest.mark.parametrize(("average", "f1"), [("macro", (2 / 3 + 4 / 5) / 2), ("micro", 3 / 4)])
@pytest.mark.parametrize("several", [False, True])
def test_supervised_loss_and_f1(average, f1, several):
    logits = torch.tensor([[1.0, -1], [-1, 1], [-1, 1], [-1, 1]])
    head = fixed(SupervisedHead, logits, num_classes=2, average=average)
    head.classifier = torch.nn.Identity()
    labels = torch.tensor([0, 0, 1, 1])
    loss, score, _ = head(torch.arange(4), torch.eye(2)[labels] if several else labels)
    margin = 1 if several else 2
    assert loss == pytest.approx(math.log1p(math.exp(-margin)) + margin / 4)
    assert score == pytest.approx(f1)


def test_supervised_head_generalises_through_neighbours(communities):
    labels = torch.arange(120) // 20
    x = torch.eye(6)[labels] + 0.6 * torch.randn(120, 6)
    flow = dataflow("sage", communities, fanouts=[8, 8])
    head = SupervisedHead(BlockGNN("gcn", [6, 16, 16]), flow, x, num_classes=6)
    train(head, torch.arange(0, 120, 2), labels[::2])
    assert (x.argmax(1) == labels).float().mean() < 0.75
    assert (head.predict(torch.arange(1, 120, 2)).argmax(1) == labels[1::2]).float().mean() > 0.9


@pytest.mark.parametrize(("neighbor", "rank"), [(2.0, 1), (1.0, 3), (0.5, 5)])
def test_unsupervised_loss_and_mrr(neighbor, rank):
    # Node 0 is the only negative; its self-loop is no positive, and node 2 has none.
    flow = dataflow("full", Data(edge_index=torch.tensor([[1, 0], [0, 0]]), num_nodes=3), [-1])
    table = torch.tensor([[1.0], [neighbor], [7.0]])
    head = fixed(UnsupervisedHead, table, flow, num_nodes=1, num_negatives=4)
    loss, mrr, embedding = head(torch.tensor([2, 0, 2]))
    assert loss == pytest.approx(math.log1p(math.exp(-neighbor)) + math.log1p(math.e))
    assert mrr == pytest.approx(1 / rank)
    assert embedding.tolist() == [[7], [1], [7]]
    assert head(torch.tensor([2])).loss == 0


def test_unsupervised_head_finds_communities(communities):
    gnn = BlockGNN("sage", [16, 16], num_nodes=120)
    head = UnsupervisedHead(gnn, dataflow("sage", communities, fanouts=[5]), num_nodes=120)
    nodes = torch.arange(120)
    before = head(nodes).score
    train(head, nodes)
    _, after, z = head(nodes)
    nearest = (z @ z.T).fill_diagonal_(-torch.inf).argmax(1)
    assert after > before + 0.1
    assert (nearest // 20 == nodes // 20).float().mean() > 0.95
