package yarn

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"drey/internal/cluster"
	"drey/internal/storage"
	"drey/internal/zookeeper"
)

// expiryAge exceeds the duration of any submit, so an older application that YARN does not know will never start.
const expiryAge = 24 * time.Hour

// haRecord stores where a highly available application keeps its data, which Flink deletes only at a clean shutdown. It is
// written before the submit. Only paths that end in the application id are deleted.
type haRecord struct {
	Format  int    `json:"format"`
	Storage string `json:"storageDir,omitempty"`
	Quorum  string `json:"quorum,omitempty"`
	Root    string `json:"root,omitempty"`
	// Directory is where the record was written, which identifies a copy. The first release did not store it.
	Directory string `json:"directory,omitempty"`
	// Ciphertext is set instead of all other fields if they contain the value of a variable. It is a record in JSON.
	Ciphertext []byte `json:"ciphertext,omitempty"`
}

const encryptedHARecordFormat = 2

// containsValue ignores values so short that they would match by chance, since a match makes the cleanup need a key.
func containsValue(values []string, texts ...string) bool {
	const minValueLength = 4
	joined := strings.Join(texts, "\x00")
	return slices.ContainsFunc(values, func(value string) bool {
		value = strings.Trim(value, "/ ")
		return len(value) >= minValueLength && strings.Contains(joined, value)
	})
}

func (p *Provider) getHARecordDirectory() string { return storage.Join(p.getFilesDirectory(), "_ha") }

func (p *Provider) writeHARecord(ctx context.Context, request cluster.Request, l launchPlan, id string) error {
	if !l.isHighlyAvailable() {
		return nil
	}
	ha := l.getHighAvailability()
	record := haRecord{1, p.resolveHAStorageDirectory(l.setup.Config), ha.Quorum, ha.Root, p.getHARecordDirectory(), nil}
	text, err := json.Marshal(record)
	if err != nil {
		return err
	}
	if containsValue(request.VariableValues, ha.StorageDir, record.Storage, record.Quorum, record.Root) {
		ciphertext, err := request.Encrypt(ctx, string(text))
		if err != nil {
			return err
		}
		if ciphertext == nil {
			p.reportProgress(fmt.Sprintf("without a project key drey cannot record the location of the high availability data of %s, and will not delete it", id))
			return nil
		}
		if text, err = json.Marshal(haRecord{Format: encryptedHARecordFormat, Ciphertext: ciphertext}); err != nil {
			return err
		}
	}
	err = p.store.Create(ctx, storage.Join(p.getHARecordDirectory(), id+".json"), storage.Secret{Reader: bytes.NewReader(text)})
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

// CleanUp implements cluster.Provider.
func (p *Provider) CleanUp(ctx context.Context) error { return p.cleanUpHAData(ctx, "") }

// cleanUpHAData deletes the high availability data of every terminated application, beginning with abandonedID.
func (p *Provider) cleanUpHAData(ctx context.Context, abandonedID string) error {
	entries, err := p.listIfPresent(ctx, p.getHARecordDirectory())
	// Newest first: an old record may name a ZooKeeper that no longer exists, and a failure ends the loop.
	slices.SortFunc(entries, func(a, b storage.Entry) int { return b.Modified.Compare(a.Modified) })
	if index := slices.IndexFunc(entries, func(recordEntry storage.Entry) bool { return recordEntry.Name == abandonedID+".json" }); index >= 0 {
		entries[0], entries[index] = entries[index], entries[0]
	}
	for i := 0; i < len(entries) && err == nil; i++ {
		err = p.cleanUpApplication(ctx, entries[i], abandonedID)
	}
	if err != nil {
		return fmt.Errorf("some high availability data stays until the next drey down: %w", err)
	}
	return nil
}

func (p *Provider) cleanUpApplication(ctx context.Context, recordEntry storage.Entry, abandonedID string) error {
	id := strings.TrimSuffix(recordEntry.Name, ".json")
	if !applicationIDPattern().MatchString(id) {
		return nil
	}
	// The cached listing, which only owned instances use, may predate the termination of abandonedID.
	switch status, err := p.GetStatus(ctx, cluster.Instance{ID: id, Owned: id != abandonedID}); {
	case err != nil:
		return err
	case status.State == cluster.StateTerminated:
		return p.deleteHAData(ctx, id, true)
	case status.State == cluster.StateLost && (id == abandonedID || time.Since(recordEntry.Modified) > expiryAge):
		return p.deleteHAData(ctx, id, false)
	}
	return nil
}

// deleteHAData keeps the data if a JobManager still has a ZooKeeper session, unless isTerminated.
func (p *Provider) deleteHAData(ctx context.Context, id string, isTerminated bool) error {
	recordPath := storage.Join(p.getHARecordDirectory(), id+".json")
	text, err := storage.ReadFile(ctx, p.store, recordPath)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return nil // Another command has deleted it, or only the user who started the application can read it.
	}
	if err != nil {
		return err
	}
	var encrypted haRecord
	if json.Unmarshal(text, &encrypted) == nil && encrypted.Format == encryptedHARecordFormat && encrypted.Ciphertext != nil {
		plaintext, err := p.Decrypt(encrypted.Ciphertext)
		if err != nil {
			p.reportProgress(fmt.Sprintf("the high availability data of %s stays until drey down runs with the project key: %v", id, err))
			return nil
		}
		text = []byte(plaintext)
	}
	var record haRecord
	_ = json.Unmarshal(text, &record) // Invalid JSON leaves Format at 0.
	if record.Format != 1 || record.Storage == "" {
		p.reportProgress(fmt.Sprintf("%s is corrupt or from a newer drey, so the high availability data that it names is not deleted", recordPath))
		return nil
	}
	if record.Quorum == "" && !isTerminated || p.isCopiedHARecord(ctx, record, id) {
		return nil
	}
	var zooKeeperErr error
	if record.Quorum != "" {
		node := path.Join("/", record.Root, id)
		switch err := zookeeper.RemoveAll(ctx, record.Quorum, node, !isTerminated); {
		case errors.Is(err, zookeeper.ErrInUse), errors.Is(err, fs.ErrPermission) && !isTerminated:
			return nil
		case errors.Is(err, fs.ErrPermission):
			p.reportProgress(fmt.Sprintf("ZooKeeper does not let drey delete %s, which nothing uses any more: remove it with zkCli.sh deleteall", node))
		case err != nil && !isTerminated:
			return err
		default:
			zooKeeperErr = err
		}
	}
	for _, parent := range []string{"", "job-result-store", "application-result-store"} {
		dir := storage.Join(record.Storage, parent, id)
		switch err := p.store.RemoveAll(ctx, dir); {
		case errors.Is(err, storage.ErrUnreachable) || ctx.Err() != nil:
			return errors.Join(err, ctx.Err())
		case err != nil:
			p.reportProgress(fmt.Sprintf("cannot delete %s, which nothing uses any more: remove it by hand (%v)", dir, err))
		}
	}
	if zooKeeperErr != nil {
		return zooKeeperErr
	}
	return p.store.RemoveAll(ctx, recordPath)
}

// isCopiedHARecord reports whether another state directory may still hold the original of an application's record.
func (p *Provider) isCopiedHARecord(ctx context.Context, record haRecord, id string) bool {
	if record.Directory == "" || record.Directory == p.getHARecordDirectory() {
		return false
	}
	_, err := p.store.Stat(ctx, storage.Join(record.Directory, id+".json"))
	isAlias, _ := storage.IsSameDirectory(ctx, p.store, record.Directory, p.getHARecordDirectory())
	return !errors.Is(err, fs.ErrNotExist) && !isAlias
}
