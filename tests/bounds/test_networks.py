"""Modules as users write them, data that differ by row, and regions other than boxes."""

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from dllogic.bounds import Unsupported, enclose, enclosure, relaxation, trace
from dllogic.geometry.pieces import Affine, Ball, Piece

METHODS = "interval", "crown-ibp", "crown"


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv2d(1, 3, 3, padding=1), nn.Conv2d(3, 3, 3, padding=1)
        self.norm, self.drop, self.relu = nn.BatchNorm2d(3), nn.Dropout(), nn.ReLU(inplace=True)
        self.head = nn.Linear(12, 4)
        self.norm.running_mean.normal_()

    def forward(self, x):
        x = self.relu(self.norm(self.first(x)))
        out = self.second(x)
        out += x
        x = F.max_pool2d(F.relu(out), 2)
        return self.head(self.drop(x.view(x.size(0), -1)))


def margins(network, shape):
    def function(point, labels):
        scores = network(point.reshape(len(point), *shape).to(next(network.parameters()).dtype))
        return (scores - scores[torch.arange(len(point)), labels][:, None]).to(point.dtype)

    return function


def around(centre, radius):
    return Piece(centre - radius, centre + radius)


@pytest.fixture
def problem():
    torch.manual_seed(0)
    network = Residual().eval()
    centre, labels = torch.rand(5, 16), torch.tensor([0, 3, 1, 1, 2])
    function = margins(network, (1, 4, 4))
    return network, function, trace(function, centre[:2], [labels[:2]]), centre, labels


@pytest.mark.parametrize("method", METHODS)
def test_one_graph_fits_any_batch_and_reads_the_live_parameters(problem, method):
    network, function, graph, centre, labels = problem
    with torch.no_grad():
        network.head.weight.mul_(-3)
        network.norm.running_var.add_(1)
    for count in (1, 5):
        upper = enclose(graph, around(centre[:count], 0), [labels[:count]], method)
        torch.testing.assert_close(upper, function(centre[:count], labels[:count]))
    upper = enclose(graph, around(centre, 0.1), [labels], method)
    for _ in range(50):
        corner = centre + 0.1 * torch.randn_like(centre).sign()
        assert (function(corner, labels) <= upper + 1e-5).all()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("activation", [nn.ReLU, nn.Tanh])
def test_gradients_match_finite_differences(method, activation):
    torch.manual_seed(1)
    layers = nn.Linear(3, 6), activation(), nn.Linear(6, 5), activation(), nn.Linear(5, 3)
    network = nn.Sequential(*layers).double()
    centre, labels = torch.randn(4, 3).double(), torch.tensor([0, 1, 2, 0])
    graph = trace(margins(network, (3,)), centre, [labels])

    def loss():
        return enclose(graph, around(centre, 0.3), [labels], method).sum()

    weight, direction = layers[0].weight, torch.randn(6, 3).double()
    before = loss()
    slope = (torch.autograd.grad(before, weight)[0] * direction).sum()
    weight.data += 1e-7 * direction
    torch.testing.assert_close((loss() - before) / 1e-7, slope, rtol=1e-2, atol=1e-4)


@pytest.mark.parametrize("method", METHODS)
def test_chunks_change_neither_bounds_nor_gradients(problem, method, monkeypatch):
    network, _, graph, centre, labels = problem

    def run():
        upper = enclose(graph, around(centre, 0.1), [labels], method)
        return upper, torch.autograd.grad(upper.sum(), network.first.weight)

    whole = run()
    monkeypatch.setattr(enclosure, "_CHUNK_ELEMENTS", 1)
    monkeypatch.setattr(relaxation, "PASS_ELEMENTS", 4000)
    torch.testing.assert_close(run(), whole, rtol=1e-4, atol=1e-4)


def test_intervals_fold_the_last_layer_into_the_comparison():
    def function(x):
        y = F.linear(x.relu(), torch.ones(2, 1), torch.tensor([0.0, 1.0]))
        return 0.5 - (y[:, 1:] - y[:, :1])

    piece = around(torch.zeros(1, 1), 1)
    assert enclose(trace(function, piece.lower), piece, (), "interval").item() == -0.5


def test_intervals_win_where_crown_is_looser():
    piece = Piece(torch.tensor([[-1.0]]), torch.tensor([[2.0]]))
    graph = trace(lambda x: -x.relu(), piece.lower)
    assert enclose(graph, piece, (), "crown").item() == 0  # the line below ReLU is x, which gives 1


@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_shared_and_per_row_data_and_a_clean_pass_of_the_network():
    torch.manual_seed(2)
    network = nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.Linear(4, 2))

    def function(point, clean, scale):
        top = network(clean).argmax(1, keepdim=True)
        hot = torch.zeros(len(point), 2).scatter_(1, top, 1.0).int().bool()
        return network(clean + point * scale) * hot - network(clean).sort(1).values

    point, clean, scale = torch.randn(6, 3), torch.randn(6, 3), torch.tensor([[0.5]])
    graph = trace(function, point[:1], [clean[:1], scale])
    upper = enclose(graph, around(point, 0), [clean, scale * 2], "crown")
    torch.testing.assert_close(upper, function(point, clean, scale * 2))


@pytest.mark.parametrize("method", METHODS)
def test_balls_cuts_and_equalities_tighten_the_box(method):
    box = around(torch.zeros(1, 2), 1)
    graph = trace(lambda x: (x @ torch.tensor([[3.0], [4.0]])).relu(), box.lower)
    both = torch.tensor([[[0, 1]]])
    identity = Affine(both.mT, torch.ones(1, 2, 1), torch.zeros(1, 2))
    plane = Affine(both, torch.tensor([[[3.0, 4.0]]]), torch.tensor([[-2.0]]))
    pieces = {
        7.0: box,
        5.0: box._replace(balls=(Ball(2, identity, torch.ones(1)),)),
        4.0: box._replace(balls=(Ball(1, identity, torch.ones(1)),)),
        2.0: box._replace(cuts=plane),
        1.0: box._replace(equalities=plane._replace(offset=torch.tensor([[-1.0]]))),
    }
    for expected, piece in pieces.items():
        assert enclose(graph, piece, (), method).item() == pytest.approx(expected)


@pytest.mark.parametrize(
    "function", [torch.log, torch.sqrt, torch.reciprocal, lambda x: x * torch.nan]
)
@pytest.mark.parametrize("method", METHODS)
def test_what_may_be_undefined_has_no_bound(function, method):
    piece = around(torch.zeros(1, 1), 1)
    graph = trace(lambda x: -function(x).relu(), piece.upper)
    assert enclose(graph, piece, (), method).item() == torch.inf


def write_through_a_view(x):
    y = x * 2
    y[:, :1].relu_()
    return y


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (torch.sin, "`sin` has no rule"),
        (lambda x: x if x.sum() > 0 else -x, "control flow"),
        (lambda x: x * x[0, 0].item(), "control flow"),
        (lambda x: x - x.mean(0), "mixes its rows"),
        (lambda x: x.softmax(0), "mixes its rows"),
        (lambda x: x + torch.rand_like(torch.ones(3)), "random"),
        (nn.BatchNorm1d(3), "training mode"),
        (nn.Dropout(), "training mode"),
        (lambda x: x.to(torch.long).float(), "int64"),
        (lambda x: x.gather(1, x.max(1, keepdim=True).indices), "index of a maximum"),
        (lambda x: x[x > -1][None], "depend on the point"),
        (write_through_a_view, "written in place"),
    ],
)
def test_what_has_no_sound_rule_is_refused_by_name(function, message):
    with pytest.raises(Unsupported, match=message):
        trace(function, torch.rand(4, 3))


def test_a_graph_traced_in_inference_mode_still_trains(problem):
    network, function, _, centre, labels = problem
    with torch.inference_mode():
        graph = trace(function, centre, [labels])
    enclose(graph, around(centre, 0.1), [labels], "interval").sum().backward()
    assert network.first.weight.grad.abs().sum() > 0


def test_compiled_code_does_not_pass_for_a_constant_where_it_is_flat():
    def flat_here(x):
        with torch._C.DisableTorchFunction():  # as unseen as a call from C++
            return x.relu()

    with pytest.raises(Unsupported, match="cannot be traced"):
        trace(flat_here, torch.full((3, 2), -100.0))


def test_a_ball_and_the_box_that_cuts_it_are_used_together():
    ball = Ball(
        2,
        Affine(torch.tensor([[[0], [1]]]), -torch.ones(1, 2, 1), torch.zeros(1, 2)),
        torch.ones(1),
    )
    piece = Piece(-torch.ones(1, 2), torch.tensor([[1.0, 0.6]]), balls=(ball,))
    weight = torch.tensor([[3.0], [4.0]], requires_grad=True)
    upper = enclose(trace(lambda x: x @ weight, piece.lower), piece)
    assert upper.item() == pytest.approx(3 * 0.8 + 4 * 0.6)
    torch.testing.assert_close(torch.autograd.grad(upper, weight)[0], torch.tensor([[0.8], [0.6]]))
