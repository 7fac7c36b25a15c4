// Limit is the least that any bridge must do: one list of all pods, read and
// discarded. It prints the number of bytes, and waits to be measured.
package main

import (
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

func main() {
	kubeconfig := flag.String("kubeconfig", "", "the cluster")
	flag.Parse()
	size, err := list(*kubeconfig)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(time.Now().UnixNano(), size)
	time.Sleep(time.Hour)
}

func list(kubeconfig string) (int64, error) {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return 0, err
	}
	config.DisableCompression = true // which only costs time on loopback
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return 0, err
	}
	response, err := client.Get(config.Host + "/api/v1/pods")
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return 0, fmt.Errorf("listing pods: %s", response.Status)
	}
	// io.Discard alone would read 8 KiB at a time.
	return io.CopyBuffer(struct{ io.Writer }{io.Discard}, response.Body, make([]byte, 256<<10))
}
