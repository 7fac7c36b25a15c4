// Informer is the benchmark's two baselines. The usual bridge is a dynamic informer, json.Marshal and
// a synchronous JetStream publish. The tuned one is a typed informer over protobuf, and does not wait for NATS.
// Without -nats it only fills its cache. Once synced it prints its object count, and runs on.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
)

func main() {
	kubeconfig := flag.String("kubeconfig", "", "the cluster")
	namespace := flag.String("namespace", "", "only this namespace's pods")
	url := flag.String("nats", "", "publish to this server")
	prefix := flag.String("prefix", "", "the subjects' first tokens")
	tuned := flag.Bool("tuned", false, "be the tuned one")
	flag.Parse()
	ctx := context.Background()

	config, err := clientcmd.BuildConfigFromFlags("", *kubeconfig)
	must(err)
	var informer cache.SharedIndexInformer
	if *tuned {
		config.ContentType, config.DisableCompression = runtime.ContentTypeProtobuf, true
		informer = coreinformers.NewPodInformer(kubernetes.NewForConfigOrDie(config), *namespace, 0, nil)
	} else {
		pods := corev1.SchemeGroupVersion.WithResource("pods")
		informer = dynamicinformer.NewFilteredDynamicInformer(dynamic.NewForConfigOrDie(config), pods, *namespace, 0, nil, nil).Informer()
	}
	synced := informer.HasSynced
	if *url != "" {
		publish, stored := publisher(ctx, *url, *prefix, *tuned)
		handler, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc:    publish,
			UpdateFunc: func(_, object any) { publish(object) },
			DeleteFunc: publish,
		})
		must(err)
		synced = func() bool { return handler.HasSynced() && stored() }
	}
	go func() {
		// cache.WaitForCacheSync looks only every 100 ms.
		must(wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, func(context.Context) (bool, error) { return synced(), nil }))
		now := time.Now()
		fmt.Println(now.UnixNano(), len(informer.GetStore().ListKeys()))
	}()
	informer.RunWithContext(ctx)
}

func publisher(ctx context.Context, url, prefix string, async bool) (publish func(any), stored func() bool) {
	conn, err := nats.Connect(url)
	must(err)
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(time.Minute),
		jetstream.WithPublishAsyncErrHandler(func(_ jetstream.JetStream, _ *nats.Msg, err error) { must(err) }))
	must(err)
	return func(object any) {
		if gone, ok := object.(cache.DeletedFinalStateUnknown); ok {
			object = gone.Obj
		}
		pod := object.(metav1.Object)
		if generic, ok := object.(*unstructured.Unstructured); ok {
			object = generic.Object
		}
		body, err := json.Marshal(object)
		must(err)
		if subject := prefix + "." + pod.GetNamespace() + "." + pod.GetName(); async {
			_, err = js.PublishAsync(subject, body, jetstream.WithStallWait(time.Minute))
		} else {
			_, err = js.Publish(ctx, subject, body)
		}
		must(err)
	}, func() bool { return js.PublishAsyncPending() == 0 }
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
