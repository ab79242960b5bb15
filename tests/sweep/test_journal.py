from dualmode.sweep.entries import JournalEntry, Started
from dualmode.sweep.journal import Journal


def test_a_journal_gives_each_whole_entry_once_and_passes_over_a_torn_one(tmp_path):
    writer, reader = (Journal(tmp_path / "journal", JournalEntry) for _ in range(2))
    assert reader.read() == []
    writer.write(Started(1))
    with writer.path.open("a") as file:
        file.write('{"type":"Star')
    assert reader.read() == [Started(1)]
    writer.write(Started(2))
    assert (reader.read(), reader.read()) == ([Started(2)], [])
