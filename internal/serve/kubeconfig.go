package serve

import (
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"path/filepath"

	"k8s.io/client-go/tools/clientcmd"
	clientapi "k8s.io/client-go/tools/clientcmd/api"
)

// userName is the only user of a kubeconfig that this package wrote.
const userName = "kubewake"

// CheckKubeconfigPath refuses a file that has anything but an earlier kubeconfig of this package, since writing it would lose that.
func CheckKubeconfigPath(path string) error {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && info.Mode().IsRegular() && info.Size() == 0 {
		return nil
	} else if err != nil {
		return err
	}
	if info.Mode().IsRegular() {
		if config, err := clientcmd.LoadFromFile(path); err == nil && len(config.AuthInfos) == 1 && config.AuthInfos[userName] != nil {
			return nil
		}
	}
	return fmt.Errorf("%s exists and is not kubewake's own kubeconfig, so writing it would lose what it has: name another file", path)
}

// writeKubeconfig gives each cluster a context. The file appears whole, and only its owner may read it.
func (c *Credentials) writeKubeconfig(path string, addr net.Addr, clusters []string, main string) error {
	host, port, _ := net.SplitHostPort(addr.String())
	if net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	certificate := c.current()
	template := clientapi.Cluster{}
	for _, der := range certificate.Certificate {
		template.CertificateAuthorityData = append(template.CertificateAuthorityData, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
	}
	if names := certificate.Leaf.DNSNames; len(names) > 0 && certificate.Leaf.VerifyHostname(host) != nil {
		template.TLSServerName = names[0]
	}
	config := clientapi.NewConfig()
	config.AuthInfos[userName], config.CurrentContext = &clientapi.AuthInfo{Token: c.token()}, main
	for _, name := range clusters {
		cluster := template
		cluster.Server = (&url.URL{Scheme: "https", Host: net.JoinHostPort(host, port), Path: "/clusters/" + name}).String()
		config.Clusters[name], config.Contexts[name] = &cluster, &clientapi.Context{Cluster: name, AuthInfo: userName}
		if config.CurrentContext == "" {
			config.CurrentContext = name
		}
	}
	data, err := clientcmd.Write(*config)
	if err == nil {
		err = replaceFile(path, data)
	}
	if err != nil {
		return fmt.Errorf("writing the kubeconfig %s: %w", path, err)
	}
	return nil
}

func replaceFile(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".kubewake-*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(data)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
