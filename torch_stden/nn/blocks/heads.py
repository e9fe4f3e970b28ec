from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...data.block import Block
from .block_gnn import BlockGNN

Flow = Callable[[Tensor], Sequence[Block]]


class HeadOutput(NamedTuple):
    """A head's result for one batch: the loss, its F1 or MRR, and the seeds' embeddings."""

    loss: Tensor
    score: Tensor
    embedding: Tensor


class Head(nn.Module):
    """Embeds seed nodes by running a dataflow and a :class:`BlockGNN`.

    Args:
        gnn: The network.
        flow: A dataflow, or any callable from seeds to blocks.
        x: ``[N, C]`` features of the whole graph; ``None`` if ``gnn`` has embeddings.
    """

    x: Tensor | None

    def __init__(self, gnn: BlockGNN, flow: Flow, x: Tensor | None = None) -> None:
        super().__init__()
        self.gnn, self.flow = gnn, flow
        self.register_buffer("x", x, persistent=False)

    def embed(self, seeds: Tensor) -> Tensor:
        """Returns ``[len(seeds), dims[-1]]``. Override it to embed in another way."""
        source = self.x if self.x is not None else next(self.gnn.parameters())
        return self.gnn(self.x, [block.to(source.device) for block in self.flow(seeds)])


class SupervisedHead(Head):
    """Classifies nodes with a linear layer on :meth:`embed`, and scores with F1.

    Args:
        gnn: The network.
        flow: A dataflow, or any callable from seeds to blocks.
        x: ``[N, C]`` features of the whole graph; ``None`` if ``gnn`` has embeddings.
        num_classes: The number of classes.
        average: ``macro`` averages the F1 of each class; ``micro`` pools all decisions.

    Shapes:
        seeds ``[S]``; labels ``[S]`` class numbers, or ``[S, num_classes]`` zeros and ones when
        a node may have several.
    """

    def __init__(
        self,
        gnn: BlockGNN,
        flow: Flow,
        x: Tensor | None = None,
        *,
        num_classes: int,
        average: Literal["macro", "micro"] = "macro",
    ) -> None:
        super().__init__(gnn, flow, x)
        self.classifier = nn.Linear(gnn.dims[-1], num_classes)
        self.average = average

    def predict(self, seeds: Tensor) -> Tensor:
        """Returns the logits ``[S, num_classes]``."""
        return self.classifier(self.embed(seeds))

    def forward(self, seeds: Tensor, labels: Tensor) -> HeadOutput:
        """Returns the cross-entropy, the F1 score and the embeddings."""
        # Imported late because it loads matplotlib.
        from torchmetrics.functional.classification import multiclass_f1_score, multilabel_f1_score

        embedding = self.embed(seeds)
        logits = self.classifier(embedding)
        if labels.dim() == 1:
            loss = F.cross_entropy(logits, labels)
            f1 = multiclass_f1_score(logits.argmax(1), labels, logits.size(1), self.average)
        else:
            loss = F.binary_cross_entropy_with_logits(logits, labels.to(logits.dtype))
            f1 = multilabel_f1_score(logits > 0, labels, logits.size(1), average=self.average)
        return HeadOutput(loss, f1, embedding)


class UnsupervisedHead(Head):
    """Learns embeddings whose dot product is high for neighbours and low for random nodes.

    The score is the mean reciprocal rank of a neighbour among the seed's negatives; a tie counts
    half. Seeds without neighbours add nothing to the loss or the score.

    Args:
        gnn: The network.
        flow: A dataflow, or any callable from seeds to blocks.
        x: ``[N, C]`` features of the whole graph; ``None`` if ``gnn`` has embeddings.
        num_nodes: Negatives are drawn uniformly from this many nodes.
        num_negatives: How many are drawn per seed.
        positives: The dataflow whose first hop gives the neighbours; ``flow`` by default.
    """

    def __init__(
        self,
        gnn: BlockGNN,
        flow: Flow,
        x: Tensor | None = None,
        *,
        num_nodes: int,
        num_negatives: int = 5,
        positives: Flow | None = None,
    ) -> None:
        super().__init__(gnn, flow, x)
        self.num_nodes, self.num_negatives = num_nodes, num_negatives
        self.positives = positives or flow

    def forward(self, seeds: Tensor) -> HeadOutput:
        """Returns the negative-sampling loss, the MRR and the embeddings."""
        block = self.positives(seeds)[-1]
        (n, targets), edge_index = block.size, block.edge_index
        negatives = torch.randint(self.num_nodes, (targets * self.num_negatives,))
        z = self.embed(torch.cat([block.n_id, negatives.to(block.n_id.device)]))

        neighbor, seed = edge_index[:, edge_index[0] != edge_index[1]].to(z.device)
        positive = (z[seed] * z[neighbor]).sum(1, keepdim=True)
        negative = (z[:targets, None] * z[n:].unflatten(0, (targets, -1))).sum(2)[seed]
        loss = F.softplus(-positive).squeeze(1) + F.softplus(negative).mean(1)
        rank = 1 + (negative > positive).sum(1) + (negative == positive).sum(1) / 2
        pairs = max(1, len(seed))
        embedding = z[:targets] if block.seed_index is None else z[block.seed_index]
        return HeadOutput(loss.sum() / pairs, rank.reciprocal().sum() / pairs, embedding)
