package bucket

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/kubewake/kubewake/internal/config"
)

// requestTimeout bounds a request with its retries. The largest carries about 20 MiB.
const requestTimeout = 2 * time.Minute

type s3 struct {
	client minio.Core
	// prefix is empty, or ends in a slash.
	bucket, prefix string
}

func openS3(bucket, prefix string, cfg config.Archive) (Bucket, error) {
	endpoint, err := url.Parse(cmp.Or(cfg.Endpoint, os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"), "https://s3.amazonaws.com"))
	if err != nil || endpoint.Host == "" {
		return nil, errors.New("$AWS_ENDPOINT_URL is no URL such as https://host:port; correct it, or set archive.endpoint")
	}
	chain := []credentials.Provider{&credentials.EnvAWS{}, &credentials.FileAWSCredentials{}}
	if disabled, _ := strconv.ParseBool(os.Getenv("AWS_EC2_METADATA_DISABLED")); !disabled ||
		os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE")+os.Getenv("AWS_CONTAINER_CREDENTIALS_FULL_URI")+os.Getenv("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI") != "" {
		chain = append(chain, &credentials.IAM{Client: &http.Client{Timeout: 5 * time.Second}})
	}
	client, err := minio.NewCore(endpoint.Host, &minio.Options{
		Creds: credentials.NewChainCredentials(chain), Secure: endpoint.Scheme == "https", MaxRetries: 3,
		Region: cmp.Or(cfg.Region, os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION")),
	})
	if err != nil {
		return nil, err
	}
	return &s3{client: *client, bucket: bucket, prefix: strings.TrimPrefix(prefix+"/", "/")}, nil
}

// explain keeps only the code of a refusal, since its text can quote a credential.
func (s *s3) explain(name string, err error) error {
	switch refusal := minio.ToErrorResponse(err); {
	case err == nil:
		return nil
	case refusal.Code == "NoSuchKey":
		err = fs.ErrNotExist
	case refusal.StatusCode == http.StatusPreconditionFailed, refusal.Code == "ConditionalRequestConflict":
		err = ErrChanged
	case refusal.Code == "NoSuchBucket":
		err = errors.New("there is no such bucket; create it, or correct archive.url")
	case refusal.StatusCode == http.StatusForbidden:
		err = fmt.Errorf("refused (%.40s); check the AWS credentials, and that they may get, put, delete and list there", refusal.Code)
	case refusal.StatusCode != 0:
		err = fmt.Errorf("the store answered %d (%.40s)", refusal.StatusCode, refusal.Code)
	}
	return fmt.Errorf("s3://%s/%s%s: %w", s.bucket, s.prefix, name, err)
}

func (s *s3) get(ctx context.Context, name string, options minio.GetObjectOptions) ([]byte, string, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	body, info, _, err := s.client.GetObject(ctx, s.bucket, s.prefix+name, options)
	if minio.ToErrorResponse(err).StatusCode == http.StatusRequestedRangeNotSatisfiable {
		return nil, "", nil
	} else if err != nil {
		return nil, "", s.explain(name, err)
	}
	defer body.Close()
	data, err := io.ReadAll(body)
	return data, info.ETag, s.explain(name, err)
}

func (s *s3) Get(ctx context.Context, name string) ([]byte, string, error) {
	return s.get(ctx, name, minio.GetObjectOptions{})
}

func (s *s3) Range(ctx context.Context, name string, from, length int64) ([]byte, error) {
	var options minio.GetObjectOptions
	if err := options.SetRange(from, from+length-1); err != nil {
		return nil, err
	}
	data, _, err := s.get(ctx, name, options)
	return data, err
}

func (s *s3) Put(ctx context.Context, name string, data []byte, version string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	// The payload's hash is signed, so the store refuses one that was damaged on the way.
	options := minio.PutObjectOptions{DisableContentSha256: true}
	if version == "" {
		options.SetMatchETagExcept("*")
	} else {
		options.SetMatchETag(version)
	}
	info, err := s.client.PutObject(ctx, s.bucket, s.prefix+name, bytes.NewReader(data), int64(len(data)), "", versionOf(data), options)
	return info.ETag, s.explain(name, err)
}

func (s *s3) Delete(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return s.explain(name, s.client.RemoveObject(ctx, s.bucket, s.prefix+name, minio.RemoveObjectOptions{}))
}

func (s *s3) List(ctx context.Context, folder string) (names []string, _ error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for object := range s.client.ListObjectsIter(ctx, s.bucket, minio.ListObjectsOptions{Prefix: s.prefix + strings.TrimPrefix(folder+"/", "/"), Recursive: true}) {
		if object.Err != nil {
			return nil, s.explain(folder, object.Err)
		}
		names = append(names, strings.TrimPrefix(object.Key, s.prefix))
	}
	return names, ctx.Err()
}
