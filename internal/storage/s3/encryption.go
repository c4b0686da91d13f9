package s3

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/s3/types"
)

const (
	encryptionVariable = "DREY_S3_ENCRYPTION"
	kmsKeyVariable     = "DREY_S3_KMS_KEY"
)

// encryption is the server-side encryption of new objects. The zero value selects the bucket's default.
type encryption struct {
	algorithm types.ServerSideEncryption
	kmsKeyID  *string
}

func loadEncryption() (encryption, error) {
	algorithm, kmsKeyID := os.Getenv(encryptionVariable), os.Getenv(kmsKeyVariable)
	result := encryption{algorithm: types.ServerSideEncryption(algorithm)}
	switch {
	case !slices.Contains([]string{"", "AES256", "aws:kms", "aws:kms:dsse"}, algorithm):
		return result, fmt.Errorf("%s is %q; set it to AES256, aws:kms or aws:kms:dsse", encryptionVariable, algorithm)
	case kmsKeyID != "" && !strings.HasPrefix(algorithm, "aws:kms"):
		return result, fmt.Errorf("%s is set, but %s is %q; set that to aws:kms or aws:kms:dsse", kmsKeyVariable, encryptionVariable, algorithm)
	case kmsKeyID != "":
		result.kmsKeyID = &kmsKeyID
	}
	return result, nil
}
