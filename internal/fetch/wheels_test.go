package fetch

import "testing"

func TestRequirementThatNamesAFileIsDetected(t *testing.T) {
	for line, isExpected := range map[string]bool{
		"-r other.txt": true, "./lib": true, "/opt/lib.whl": true, "dist/lib-1.0-py3-none-any.whl": true, "lib-1.0-py3-none-any.whl": true,
		"lib @ file:///opt/lib-1.0-py3-none-any.whl": true, "file:lib": true,
		"numpy==2.1": false, "lib[a]>=1 # see docs/lib.md": false, "# lib @ file:///lib": false, "--find-links /opt/wheels": false,
		"https://repo.example/lib-1.0-py3-none-any.whl": false, "lib @ https://repo.example/lib-1.0-py3-none-any.whl": false,
	} {
		if actual := localRequirement().MatchString("six\n" + line + "\n"); actual != isExpected {
			t.Errorf("%q: actual %t, expected %t", line, actual, isExpected)
		}
	}
}
