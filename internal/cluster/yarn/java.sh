# Usage: drey-java.sh ROLE CONTAINER_MB JAVA ARGUMENT...
# Executes JAVA with the container's temporary directory, and with the node's class-data archive for ROLE. A missing
# archive is built in the background, and a failure of that costs only time.
# Every variable is local or has the prefix drey_, since JAVA inherits the environment.

# Prints CLASSPATH with each directory reached through one that does not exist. The JVM rejects an archive if a directory
# precedes its jars, but skips such an entry. Java's class loader canonicalizes it, so the search order is unchanged.
hide_directories() (
	IFS=: PATH=/usr/bin:/bin
	set -f
	entries=() classpath=$CLASSPATH: # Splitting drops one trailing empty entry.
	for entry in $classpath; do
		if [[ -d ${entry:-.} ]]; then
			# An archived class would take precedence over a class file. The directory may be as large as /.
			class_file=$(timeout 5 find -L "${entry:-.}/" -name '*.class' -print -quit)
			[[ $? != 124 && -z $class_file ]] || exit
			entry=$(realpath --relative-base=. -- "${entry:-.}") || exit
			entry=${entry%%[!/]*}drey-absent/../$entry
		fi
		entries+=("$entry")
	done
	printf %s "${entries[*]}"
)

# Prints the path of the archive for role $1 and Java $2, which changes with its builder and with everything that the JVM checks.
get_archive_path() (
	IFS=: PATH=/usr/bin:/bin
	set -o pipefail
	shopt -s nullglob
	modules=${2%/bin/java}/lib/modules
	[[ -f $modules ]] || exit # Java 8 cannot archive an application's classes.

	# Only the user can write to this directory of the NodeManager's cache, which is deleted with the jar.
	directory=$(realpath -e flink-dist.jar) || exit
	directory=${directory%/*}/drey-classes
	[[ -e $directory ]] || mkdir -m 700 "$directory"
	[[ $(find "$directory" -maxdepth 0 -type d -user "$EUID" ! -perm /077) ]] || exit

	files=("$modules")
	for entry in $drey_classpath; do
		[[ -f $entry ]] && files+=("$entry")
	done
	hash=$({ echo "$drey_classpath $drey_layout_options" && cat drey-archive.sh && stat -L -c '%n %i %s %Y' -- "${files[@]}"; } | sha256sum) || exit
	# An empty archive records a failed build, which is repeated after a day. The modification time of any other is its last use.
	archive=$directory/$1-${hash:0:16}.jsa
	[[ -e $archive ]] && find "$archive" -empty -mtime +0 -delete -o ! -empty -exec touch -c {} +
	printf %s "$archive"
)

drey_options=" ${*:4} $JAVA_TOOL_OPTIONS $JDK_JAVA_OPTIONS $_JAVA_OPTIONS "
# A killed JVM leaves its temporary files, among them the job's jar. YARN creates this directory, and deletes it with the container.
[[ $drey_options == *" -Djava.io.tmpdir="* ]] || set -- "${@:1:3}" "-Djava.io.tmpdir=$PWD/tmp" "${@:4}"

# The user's options win: those for class-data sharing or the class path, and the files that may hold such options.
drey_pattern=' (@|-Xshare|-Xbootclasspath|-cp |-classpath |--class-path|-Djava\.class\.path|-XX:(Flags|VMOptionsFile)=|-XX:[^ =]*(AOT|Archive|CDS|Shared[ACS]|LoadedClassList))'
[[ $drey_options =~ $drey_pattern ]] && exec "${@:3}"

# An archive fits only a JVM with the same object layout.
drey_layout_options=
drey_pattern='(-XX:[-+]Use(ZGC|Compressed[A-Za-z]+|CompactObjectHeaders))(.*)'
while [[ $drey_options =~ $drey_pattern ]]; do
	drey_layout_options+=" ${BASH_REMATCH[1]}" drey_options=${BASH_REMATCH[3]}
done

{ drey_classpath=$(hide_directories) && drey_archive=$(get_archive_path "$1" "$3"); } 2>/dev/null || exec "${@:3}"

if [[ -s $drey_archive ]]; then
	# With these options a JVM ignores a stale or corrupt archive. Java 25 would log every --add-opens as an error.
	CLASSPATH=$drey_classpath exec "$3" -Xshare:auto -Xlog:cds=off -XX:+VerifySharedSpaces "-XX:SharedArchiveFile=$drey_archive" "${@:4}"
elif [[ ! -e $drey_archive ]]; then
	# YARN limits the virtual memory of the container's session, and a second JVM would exceed that limit.
	(PATH=/usr/bin:/bin CLASSPATH=$drey_classpath setsid /bin/bash drey-archive.sh "$1" "$2" "$3" $$ "$drey_archive" "$drey_layout_options" &) &>/dev/null
	exec "$3" -XX:DumpLoadedClassList=drey-classes.list "${@:4}"
fi
exec "${@:3}"
