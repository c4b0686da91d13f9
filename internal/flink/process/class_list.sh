# Prints the class list $1 without each class that has a version in a multi-release jar on the class path $2, which may have wildcards.
# Before Java 24, such a class in an archive can crash a JVM in which any agent has a transformer (JDK-8343427).
exclude_versioned_classes() (
	IFS=:
	export LC_ALL=C
	# A jar stores the names of its entries uncompressed, and a node may lack unzip.
	grep -saohE 'META-INF/versions/[0-9]+/[[:alnum:]_$/]+\.class' -- $2 </dev/null | cut -d / -f 4- | cut -d . -f 1 | grep -vwF -f - "$1"
)

