package file

import (
	"fmt"
	"io/fs"
	"os"
	"syscall"
)

// permissions holds the modes and the group of new files and directories.
type permissions struct {
	file, dir fs.FileMode
	group     int
}

const (
	groupWrite = 0o020
	anyGroup   = -1
)

var privatePermissions = permissions{file: 0o600, dir: 0o700, group: anyGroup}

// getPermissions grants access to the group of root if that group may write to it. The set-group-id bit makes Flink's
// files inherit the group.
func getPermissions(root string) permissions {
	info, err := os.Stat(root)
	if err != nil || info.Mode()&groupWrite == 0 {
		return privatePermissions
	}
	return permissions{file: 0o660, dir: 0o770 | fs.ModeSetgid, group: int(info.Sys().(*syscall.Stat_t).Gid)}
}

// applyMode sets a mode regardless of the umask.
func (p permissions) applyMode(path string, mode fs.FileMode) error {
	if err := os.Chown(path, -1, p.group); err != nil {
		return fmt.Errorf("%w: the state directory is shared with group %d; join that group, or remove its write access (chmod g-w)",
			err, p.group)
	}
	return os.Chmod(path, mode)
}
