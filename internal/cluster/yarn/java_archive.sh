# Builds the class-data archive $archive from the classes that the container's JVM $pid lists. It exits when that JVM does.
role=$1 container_mb=$2 java=$3 pid=$4 archive=$5 layout_options=$6
directory=${archive%/*} list=drey-classes.list
draft=$directory/draft
max_archive_count=4 build_mb=600 delay_seconds=10 niceness=19

trap 'rm -f "$list" "$list.filtered"' EXIT
unset JAVA_TOOL_OPTIONS JDK_JAVA_OPTIONS _JAVA_OPTIONS
# Linux schedules by session first, so nice alone would still slow down a JVM that starts meanwhile.
echo "$niceness" >/proc/self/autogroup || { sleep 0.2 && echo "$niceness" >/proc/self/autogroup; }
renice -n "$niceness" -p $$
# At a cgroup's memory limit, the kernel then kills the build and not Flink.
echo 1000 >/proc/self/oom_score_adj || exit

# Returns once the command $2... succeeds, or fails after $1 seconds.
wait_until() {
	local deadline=$((SECONDS + $1))
	until "${@:2}"; do
		kill -0 "$pid" || exit
		((SECONDS < deadline)) || return
		sleep 0.5
	done
}

# Succeeds if the container's processes, the build and $1 MB more fit into 90% of the container.
has_free_memory() {
	local session kilobytes total_kb=$(($1 * 1024))
	session=$(ps -o sid= -p "$pid") || return
	for kilobytes in $(ps -o rss= -s "$((session)),$$"); do
		((total_kb += kilobytes))
	done
	((total_kb < container_mb * 1024 * 9 / 10))
}

has_free_slot() {
	(($(find "$directory" -name '*.jsa' | wc -l) < max_archive_count))
}

# Runs Java with the draft. It kills it and exits if the container terminates or runs short of memory.
run_java() {
	"$java" -Xmx256m -XX:-UsePerfData -XX:+IgnoreUnrecognizedVMOptions $layout_options "-XX:SharedArchiveFile=$draft" "$@" &
	while kill -0 $! 2>/dev/null; do
		has_free_memory 0 || { kill -9 $! && exit; }
		sleep 0.2
	done
	wait $!
}

# Each role loads its class only when it runs a job, and the rest with the first records and checkpoints.
marker_class=org/apache/flink/streaming/runtime/tasks/StreamTask
[[ $role == jobmanager ]] && marker_class=org/apache/flink/runtime/executiongraph/DefaultExecutionGraph
wait_until 600 grep -q "^$marker_class\b" "$list" || exit
wait_until "$delay_seconds" false

exec 9<"$directory"
wait_until 600 flock -n 9 || exit
[[ ! -e $archive ]] && has_free_memory "$build_mb" || exit
# Archives in daily use stay, or jobs with different class paths would keep replacing each other's.
has_free_slot || find "$directory" -name '*.jsa' -mtime +0 -delete
has_free_slot || exit

trap 'rm -f "$list" "$list.filtered" "$draft"' EXIT
exec &>"$directory/build.log"
# The last line may be truncated. A class with a source has its own class loader, and only Flink's RPC system is in every JVM.
exclude_versioned_classes "$list" "$CLASSPATH" | sed -e '$d' -e '/ source: /{/flink-rpc-akka/!d}' >"$list.filtered" || exit
if run_java -Xshare:dump "-XX:SharedClassListFile=$list.filtered" && run_java -Xshare:on -XX:+VerifySharedSpaces -version; then
	mv -f "$draft" "$archive"
else
	: >"$archive"
fi
