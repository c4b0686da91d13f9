package yarn

import (
	_ "embed"
	"fmt"

	"drey/internal/flink/process"
)

// A class-data archive fits only the Java and the jars that it was built from, so each node builds its own.
const (
	launcherKey      = "drey-java.sh"
	archiveScriptKey = "drey-archive.sh"
)

var (
	//go:embed java.sh
	launcherScript []byte
	//go:embed java_archive.sh
	archiveScriptBody string
	archiveScript     = []byte(process.ClassListFunctions + archiveScriptBody)
)

func listLauncherFiles() []sharedFile {
	return []sharedFile{newSharedBytes(launcherKey, launcherScript), newSharedBytes(archiveScriptKey, archiveScript)}
}

// buildJavaCommand returns the replacement of a template's %java%, for a container of size.
func buildJavaCommand(role process.Role, size containerSize) string {
	return fmt.Sprintf(`/bin/bash %s %s %d \"\$JAVA_HOME/bin/java\"`, launcherKey, role, size.MB)
}
