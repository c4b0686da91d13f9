"""Like Counter.java: passes 200 numbers a second through keyed state, and logs the release and the time of each."""

import sys
import time
from collections.abc import Iterator

from pyflink.common import Row, Types
from pyflink.datastream import KeyedProcessFunction, RuntimeContext, StreamExecutionEnvironment
from pyflink.datastream.state import ValueStateDescriptor
from pyflink.table import StreamTableEnvironment


class Count(KeyedProcessFunction):
    def __init__(self, options: dict[str, str]) -> None:
        self.options = options

    def open(self, runtime_context: RuntimeContext) -> None:
        self.count = runtime_context.get_state(ValueStateDescriptor("count", Types.LONG()))
        self.record_log = open(self.options["recordLog"], "a", buffering=1)

    def process_element(self, row: Row, context: KeyedProcessFunction.Context) -> Iterator[int]:
        self.count.update((self.count.value() or 0) + 1)
        print(self.options["tag"], time.time_ns() // 1000, 0, file=self.record_log)
        yield from ()


if __name__ == "__main__":
    environment = StreamExecutionEnvironment.get_execution_environment()
    tables = StreamTableEnvironment.create(environment)
    tables.execute_sql("CREATE TABLE numbers (n INT) WITH ('connector' = 'datagen', 'rows-per-second' = '200')")
    numbers = tables.to_data_stream(tables.from_path("numbers")).key_by(lambda row: row[0] % 16, Types.INT())
    numbers.process(Count(dict(argument.split("=", 1) for argument in sys.argv[1:])), Types.INT()).uid("count").print()
    environment.execute()
