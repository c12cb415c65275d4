import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader, TensorDataset

from dllogic.training.rows import Epoch, Indexed, Stream, Table

COUNTS = st.integers(1, 30)


@given(COUNTS, COUNTS, st.integers(1, 4), st.integers(0, 3))
def test_processes_share_out_each_row_once_and_keep_it(count, batch_size, processes, number):
    table, seen = Table({"x": torch.arange(count), "text": list(map(str, range(count)))}), []
    for rank in range(processes):
        shares = list(table.shares(Epoch(number, batch_size, 0, 0, rank, processes)))
        assert len(shares) == table.steps(batch_size)
        for batch, ids, filler in shares:
            assert batch["x"].tolist() == ids.tolist() == list(map(int, batch["text"]))
            assert filler or (ids % processes == rank).all()
            seen += [] if filler else ids.tolist()
    assert sorted(seen) == list(range(count))


@given(COUNTS, st.integers(1, 5), st.integers(0, 4))
def test_a_resumed_epoch_gives_the_remaining_batches(count, batch_size, skip):
    x = torch.arange(count)
    loader = DataLoader(TensorDataset(x), batch_size, shuffle=True)
    stream = Stream(lambda _: ({"x": part} for (part,) in loader), len(loader))
    for rows in Table({"x": x}), Indexed(TensorDataset(x), ["x"], count), stream:
        whole, rest = (
            [share.batch["x"].tolist() for share in rows.shares(Epoch(1, batch_size, 0, start))]
            for start in (0, skip)
        )
        assert whole[skip:] == rest
        assert sorted(row for batch in whole for row in batch) == x.tolist()
