package testenv

import (
	"fmt"
	"net"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

// The keys of an [S3], and its one bucket.
const (
	S3Key    = "test-key"
	S3Secret = "test-secret-key"
	S3Bucket = "archive"
)

// S3 is a SeaweedFS server that speaks S3.
type S3 struct {
	server
	// Addr is its host and port.
	Addr  string
	flags []string
}

// StartS3 starts one on a host's address, with a bucket.
func StartS3(t TB, host string) *S3 {
	t.Helper()
	s, dir := &S3{Addr: net.JoinHostPort(host, portOf(FreeAddr(t)))}, t.TempDir()
	identities := fmt.Sprintf(`{"identities": [{"name": "test", "credentials": [{"accessKey": %q, "secretKey": %q}], "actions": ["Admin", "Read", "Write", "List"]}]}`, S3Key, S3Secret)
	s.flags = []string{
		"-logtostderr", "server", "-dir=" + dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.volumeSizeLimitMB=1000", "-master.electionTimeout=200ms",
		"-volume.max=64", "-volume.minFreeSpace=0", "-s3", "-s3.ip.bind=" + host, "-s3.port=" + portOf(s.Addr), "-s3.port.iceberg=0", "-s3.config=" + WriteFile(t, "s3.json", identities),
	}
	for _, flag := range []string{"master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc", "s3.port.grpc"} {
		s.flags = append(s.flags, "-"+flag+"="+portOf(FreeAddr(t)))
	}
	s.ownedBy(t)
	client, err := minio.New(s.Addr, &minio.Options{Creds: credentials.NewStaticV4(S3Key, S3Secret, ""), Region: "us-east-1", MaxRetries: 1})
	Must(t, err)
	s.launch(t, Tool(t, "weed"), s.flags...).Eventually(t, "SeaweedFS to store a file", func() error {
		_ = client.MakeBucket(t.Context(), S3Bucket, minio.MakeBucketOptions{}) // It may be there from the last try.
		_, err := client.PutObject(t.Context(), S3Bucket, "ready", strings.NewReader("yes"), 3, minio.PutObjectOptions{})
		return err
	})
	return s
}

// S3Env returns the settings by which a program reaches an S3 at an address, which may be a proxy's.
func S3Env(addr string) []string {
	return []string{"AWS_ENDPOINT_URL=http://" + addr, "AWS_ACCESS_KEY_ID=" + S3Key, "AWS_SECRET_ACCESS_KEY=" + S3Secret, "AWS_REGION=us-east-1", "AWS_EC2_METADATA_DISABLED=true"}
}
