import random

from treadle_tools.disk.merge import regions


def merged(base, ours, theirs):
    return b"".join(region.merged() for region in regions(base, ours, theirs))


def edited(lines, chance, mark):
    edits = (lambda line: [], lambda line: [mark + line], lambda line: [line, mark + line])
    return [new for line in lines for new in (chance.choice(edits)(line) if chance.random() < 0.2 else [line])]


def test_edits_that_are_apart_both_get_in():
    chance = random.Random(1)
    for _ in range(300):
        top, bottom = ([b"%d\n" % n for n in range(start, start + 12)] for start in (0, 100))
        ours, theirs = edited(top, chance, b"X"), edited(bottom, chance, b"t")

        def text(first, second):
            return b"".join([*first, b"middle\n", *second])

        assert merged(text(top, bottom), text(ours, bottom), text(top, theirs)) == text(ours, theirs)


def test_regions_add_up_to_each_side_and_lose_nothing_of_ours():
    chance = random.Random(2)
    for _ in range(500):
        lines = [b"%d\n" % chance.randrange(8) for _ in range(chance.randrange(15))]
        base, ours, theirs = map(b"".join, (lines, edited(lines, chance, b"X"), edited(lines, chance, b"t")))
        parts = regions(base, ours, theirs)
        assert [b"".join(getattr(part, side) for part in parts) for side in ("base", "ours", "theirs")] == [
            base,
            ours,
            theirs,
        ]
        assert merged(base, ours, theirs).count(b"X") == ours.count(b"X")
        assert merged(base, ours, ours) == merged(base, base, ours) == ours


def test_a_conflict_keeps_both_sides_and_the_line_ends():
    both = b"a\r\n<<<<<<< workspace\r\nx\r\n=======\r\ny\r\n>>>>>>> draft\r\n"
    assert merged(b"a\r\nb\r\n", b"a\r\nx\r\n", b"a\r\ny") == both
