"""Writes "number,bucket,count" for each number, where count is the size of the bucket so far."""

import sys
from collections.abc import Iterator

from pyflink.common import Encoder, Row, Types
from pyflink.datastream import KeyedProcessFunction, RuntimeContext, StreamExecutionEnvironment
from pyflink.datastream.connectors.file_system import FileSink, RollingPolicy
from pyflink.datastream.state import ValueStateDescriptor
from pyflink.table import StreamTableEnvironment

from buckets import get_bucket


class CountBucket(KeyedProcessFunction):
    def open(self, runtime_context: RuntimeContext) -> None:
        self.count = runtime_context.get_state(ValueStateDescriptor("count", Types.LONG()))

    def process_element(self, row: Row, context: KeyedProcessFunction.Context) -> Iterator[str]:
        self.count.update((self.count.value() or 0) + 1)
        yield f"{row[0]},{context.get_current_key()},{self.count.value()}"


def main(output_directory: str) -> None:
    environment = StreamExecutionEnvironment.get_execution_environment()
    tables = StreamTableEnvironment.create(environment)
    tables.execute_sql("""
        CREATE TABLE numbers (n BIGINT) WITH ('connector' = 'datagen', 'rows-per-second' = '20',
          'fields.n.kind' = 'sequence', 'fields.n.start' = '0', 'fields.n.end' = '99999')""")
    sink = FileSink.for_row_format(output_directory, Encoder.simple_string_encoder())
    (
        tables.to_data_stream(tables.from_path("numbers"))
        .key_by(lambda row: get_bucket(row[0]), Types.INT())
        .process(CountBucket(), Types.STRING())
        .uid("count")
        .sink_to(sink.with_rolling_policy(RollingPolicy.on_checkpoint_rolling_policy()).build())
        .uid("files")
    )
    environment.execute()


if __name__ == "__main__":
    main(sys.argv[1])
