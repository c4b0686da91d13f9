# Builds the class-data archive $name.jsa from the classes that the JVM $pid lists in $name.list.
name=$1 pid=$2 marker_class=$3 java=$4 classpath=$5
trap 'rm -f "$name.list" "$name.filtered" "$name.draft"' EXIT

has_run_job() { grep -qF "$marker_class" "$name.list"; }
wait_while_running() {
	seconds=$1
	while [ "$seconds" -gt 0 ] && kill -0 "$pid" && ! $2; do
		sleep 1
		seconds=$((seconds - 1))
	done
}

wait_while_running 600 has_run_job
has_run_job || exit
# The job loads the rest of its classes with its first records and checkpoints.
wait_while_running 5 false

# Linux schedules by session first, so nice alone would still slow down a cluster that starts meanwhile.
# The kernel rate-limits this write.
echo 19 >/proc/self/autogroup || { sleep 1 && echo 19 >/proc/self/autogroup; }

# The last line may be truncated, and a class with a source comes from a temporary jar.
exclude_versioned_classes "$name.list" "$classpath" | sed -e '$d' -e '/ source: /d' >"$name.filtered"
nice -n 19 "$java" -Xshare:dump -XX:SharedClassListFile="$name.filtered" -XX:SharedArchiveFile="$name.draft" -cp "$classpath" &&
	mv -f "$name.draft" "$name.jsa"
