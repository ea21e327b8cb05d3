// Command caller runs in a pod of the scenarios. It reads from the API five times a second, with the pod's token
// and with client-go's own handling of that and of the CA, and prints the Unix time in milliseconds of each answer.
package main

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"time"

	"k8s.io/client-go/rest"
)

func main() {
	config, err := rest.InClusterConfig()
	if err != nil {
		log.Fatal(err)
	}
	// HTTP/2 would send every call down the one connection to a machine that has lost power, for 45 seconds.
	config.Timeout, config.NextProtos = time.Second, []string{"http/1.1"}
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		log.Fatal(err)
	}
	for range time.Tick(200 * time.Millisecond) {
		go func() {
			if err := call(client, config.Host+"/api/v1/namespaces/default/configmaps/kube-root-ca.crt"); err != nil {
				log.Print(err)
			} else {
				fmt.Println(time.Now().UnixMilli())
			}
		}()
	}
}

func call(client *http.Client, url string) error {
	request, err := http.NewRequestWithContext(context.Background(), http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	request.Close = true // Each call checks the server's certificate.
	reply, err := client.Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return fmt.Errorf("the API answers %s", reply.Status)
	}
	return nil
}
