"""A second reader of recordings, which knows only what docs/recording-format.md says."""

import json
import sqlite3
import struct
import subprocess
import zlib
from collections import Counter, namedtuple
from contextlib import closing
from types import SimpleNamespace

WORD_MASK = 2**64 - 1
FIELDS = 1024
QUANTILES = "0.5", "0.9", "0.99", "0.999"

Family = namedtuple("Family", "name type step classic schema exact_bounds")
Series = namedtuple("Series", "family labels")
Sample = namedtuple("Sample", "run time_ns metric labels value rate")


def signed(number):
    return number // 2 if number % 2 == 0 else -(number + 1) // 2


def double_of(word):
    return struct.unpack("<d", word.to_bytes(8, "little"))[0]


def word_of(double):
    return int.from_bytes(struct.pack("<d", double), "little")


class Bytes:
    def __init__(self, data):
        self.data, self.at = data, 0

    def __bool__(self):
        return self.at < len(self.data)

    def take(self, size):
        assert self.at + size <= len(self.data)
        self.at += size
        return self.data[self.at - size:self.at]

    def rest(self):
        return self.take(len(self.data) - self.at)

    def number(self):
        low = self.take(1)[0]
        return low if low < 128 else low - 128 + 128 * self.number()

    def signed(self):
        return signed(self.number())

    def word(self):
        return int.from_bytes(self.take(8), "little")

    def record(self):
        return Bytes(self.take(self.number()))

    def text(self):
        return self.record().data.decode(errors="replace")

    def list(self, read_item):
        return [read_item() for _ in range(self.number())]


class Bits:
    def __init__(self, data):
        self.bits, self.left = int.from_bytes(data, "little"), 8 * len(data)

    def take(self, count):
        assert count <= self.left
        taken = self.bits & (2**count - 1)
        self.bits, self.left = self.bits >> count, self.left - count
        return taken

    def numbers(self, state):
        """The pauses or the residuals of a column."""
        while True:
            width, zeros = state // 4, 0
            while not self.take(1):
                zeros += 1
            length = width + zeros
            number = self.take(length - 1) + 2**(length - 1) if zeros else self.take(width)
            state += number.bit_length() - width
            yield number


def with_sign(integer):
    return (integer + 2**63) % 2**64 - 2**63


def mapped(mapping, integer):
    if mapping == 0 or integer == 0:
        return integer & WORD_MASK
    if mapping > 1:
        return word_of(float(integer) / float(10**(mapping - 2)))
    power, digits = divmod(abs(integer) - 1, 9_000_000)
    power, digits = power - 22, float(digits + 1_000_000)
    size = digits * float(10**power) if power >= 0 else digits / float(10**-power)
    return word_of(size if integer > 0 else -size)


def read_column(record, length):
    mapping, integer = record.number(), record.signed()
    words = [mapped(mapping, integer)]
    if changes := record and record.number():
        step, predictor, width = record.number(), record.number(), record.number()
        bits = Bits(record.rest())
        pauses = bits.numbers(4 * (((length - 1) // changes).bit_length() - 1))
        residuals, expected = bits.numbers(4 * width), 0
        for index in range(changes):
            if changes < length - 1:
                words += next(pauses) * words[-1:]
            residual = next(residuals)
            change = with_sign(residual + 1 if predictor == 1 else signed(residual) + expected)
            if predictor == 2 or (predictor == 3 and index == 0):
                expected = change
            elif predictor == 3:
                error = with_sign(change - expected)
                expected = with_sign(expected + (error // 4 if error > 0 else -(-error // 4)))
            integer = with_sign(integer + step * change)
            words.append(mapped(mapping, integer))
    assert len(words) <= length
    return words + (length - len(words)) * words[-1:]


def read_columns(record, length):
    columns, key = {}, 0
    while record:
        key += record.number()
        columns[key] = read_column(record.record(), length)
    return columns


def read_family(record):
    name, _, _, type_, _, _, _ = (record.text() for _ in range(7))
    record.number()
    return Family(name, type_, 2.0**record.signed(), record.number(), record.number(),
                  record.list(lambda: double_of(record.word())))


def read_definition(type_, record, earlier):
    if type_ == 1:
        return read_family(record)
    if type_ == 2:
        family, _, _ = earlier[record.number()], record.number(), record.number()
        return Series(family, dict(record.list(lambda: (record.text(), record.text()))))
    return None


def rate_of(field, quotient):
    if field % 4 == 2:
        return struct.unpack("<f", (field // 4).to_bytes(4, "little"))[0]
    assert field % 4 == 0
    return quotient * 2**(signed(field // 4) / 512)


def histogram_samples(family, word):
    """The suffix, further labels and value of all but the count."""
    native = 2 + 64 * 2**family.schema
    for bit in range(0 if family.exact_bounds else 64):
        if family.classic >> bit & 1:
            hits = sum(word(11 + bucket) for bucket in range(2 + bit * 2**family.schema))
            yield "_bucket", {"le": 2**bit * family.step}, hits
    for index, bound in enumerate(family.exact_bounds):
        yield "_bucket", {"le": bound}, sum(word(11 + native + each) for each in range(index + 1))
    yield "_bucket", {"le": float("inf")}, double_of(word(1))
    yield "_sum", {}, double_of(word(3))
    for index, quantile in enumerate(QUANTILES):
        if word(0) & 4 << index:
            yield "", {"quantile": quantile}, double_of(word(4 + index))


class TicksBlock:
    def __init__(self, run, data, definitions, start_values):
        self.run, self.definitions = run, definitions
        self.ticks, flags = data.number(), data.number()
        self.columns = read_columns(data.record(), self.ticks + 1)
        self.absent = start_values if flags & 1 else {}

    def word(self, number, field, tick):
        key = FIELDS * number + field
        return self.columns[key][tick] if key in self.columns else self.absent.get(key, [0])[0]

    def rate(self, number, tick):
        now, before = (double_of(self.word(number, 1, each)) for each in (tick, tick - 1))
        seconds = (self.word(0, 1, tick) - self.word(0, 1, tick - 1)) / 1e9
        factor = rate_of(self.word(0, 5, tick), 1)
        return rate_of(self.word(number, 2, tick),
                       0 if now == before else (now - before) / seconds * factor)

    def series_samples(self, number, tick):
        family, labels = self.definitions[number]
        time_ns = (self.word(0, 1, tick) + self.word(0, 2, tick)) & WORD_MASK
        has_rate = family.type != "gauge" and not self.word(number, 0, tick) & 64
        is_histogram = family.type == "histogram"
        yield Sample(self.run, time_ns, family.name + is_histogram * "_count", labels,
                     double_of(self.word(number, 1, tick)),
                     self.rate(number, tick) if has_rate else None)
        if is_histogram:
            for suffix, more, value in histogram_samples(
                    family, lambda field: self.word(number, field, tick)):
                yield Sample(self.run, time_ns, family.name + suffix, labels | more, value, None)

    def samples(self):
        for tick in range(1, self.ticks + 1):
            for number, definition in self.definitions.items():
                if isinstance(definition, Series) and self.word(number, 0, tick) & 1:
                    yield from self.series_samples(number, tick)


def read_table(block, read_item):
    record = block.record()
    return record.list(lambda: read_item(record))


def numbers(count):
    return lambda record: [record.number() for _ in range(count)]


def profile_weights(block):
    """By the comm and the frames from the outermost, which are named as in folded stacks."""
    header = block.record()
    header.word(), header.number(), header.number(), header.number(), header.text()
    period = header.number()
    texts = ["", *read_table(block, Bytes.text)]
    functions = [texts[function] or f"[{texts[library].rpartition('/')[2] or 'unknown'}]"
                 for function, library, *_ in read_table(block, numbers(7))]
    calls = [()]
    for distance, frame in read_table(block, numbers(2)):
        calls.append((*calls[len(calls) - 1 - distance], functions[frame]))
    block.record()
    stacks, call = [], 0
    for difference, comm, _, _, cut, _ in read_table(block, numbers(6)):
        call += signed(difference)
        stacks.append(";".join([texts[comm], *bool(cut) * ["[truncated]"], *calls[call]]))
    entries = sum(window[2] for window in read_table(block, numbers(3)))
    stack_column, _, _, count_column, weight_column, _ = (block.record() for _ in range(6))
    weights = Counter()
    for _ in range(entries):
        weights[stacks[stack_column.number()]] += (count_column.number() // 2 * period
                                                   + weight_column.signed())
    return weights


def checked_rows(database, table):
    cursor = database.execute(f"SELECT * FROM {table} ORDER BY id")
    names = [column[0] for column in cursor.description]
    for row in cursor:
        covered = b"".join(value.encode() + b"\0" if isinstance(value, str)
                           else value.to_bytes(8, "little")
                           for value in row[:names.index("checksum")])
        assert zlib.crc32(covered) == row[names.index("checksum")]
        yield SimpleNamespace(**dict(zip(names, row, strict=True)))


class Recording:
    def __init__(self, path):
        with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as database:
            assert database.execute("PRAGMA application_id").fetchone() == (0x706d7564,)
            assert database.execute("PRAGMA user_version").fetchone() == (1,)
            self.properties = {row.id: json.loads(row.value)
                               for row in checked_rows(database, "properties")}
            self.runs, self.marks = (list(checked_rows(database, table))
                                     for table in ("runs", "marks"))
            self.blocks = {row.id: row for row in checked_rows(database, "blocks")}
            frames = database.execute("SELECT id, frame FROM contents").fetchall()
        for id_, frame in frames:
            data = subprocess.run(["zstd", "-dc"], input=frame, capture_output=True,
                                  check=True).stdout
            assert len(data) == self.blocks[id_].size
            self.blocks[id_].data = data

    def read_chain(self, id_):
        """The definitions by their numbers, and the start values by their keys."""
        if id_ == 0:
            return {}, {}
        definitions, start_values = self.read_chain(self.blocks[id_].base)
        data = Bytes(self.blocks[id_].data)
        record = data.record()
        while record:
            definitions[len(definitions) + 1] = read_definition(record.number(), record.record(),
                                                                definitions)
        return definitions, start_values | read_columns(data.record(), 1)

    def samples(self):
        for block in self.blocks.values():
            if block.kind == "ticks":
                yield from TicksBlock(block.run, Bytes(block.data),
                                      *self.read_chain(block.base)).samples()

    def profile(self, name):
        return sum((profile_weights(Bytes(block.data)) for block in self.blocks.values()
                    if (block.kind, block.name) == ("stacks", f"profile/{name}")), Counter())
