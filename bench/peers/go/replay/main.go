// Serves recorded objects as an API server would, for work at which a real one is the bottleneck.
// It is in Go because Go clients must get protobuf for built-in kinds.
package main

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"encoding/json"
	"encoding/pem"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime/debug"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"

	"bench/measure"
)

var (
	objectsFile = flag.String("objects", "", "the objects, one JSON document a line")
	updatesFile = flag.String("updates", "", "later states of them, sent to the open watch for each line of input")
	burst       = flag.Int("burst", 0, "how many updates are sent at once, before the rest come one each 10 ms")
	codec       = protobuf.NewSerializer(scheme.Scheme, scheme.Scheme)
)

const listVersion = "100000000"

// frames are a watch's events in one encoding. They are encoded beforehand, so that serving them costs little.
type frames struct {
	contentType   string
	list, updates [][]byte
}

type replay struct {
	kind           metav1.TypeMeta
	objects        [][]byte
	json, protobuf *frames
	sendUpdates    chan struct{}
}

func main() {
	flag.Parse()
	r := &replay{objects: lines(*objectsFile), sendUpdates: make(chan struct{})}
	measure.Must(json.Unmarshal(r.objects[0], &r.kind))
	updates := lines(*updatesFile)
	r.json = r.encode(runtime.ContentTypeJSON, jsonEvent, updates)
	if r.kind.Kind == "Pod" {
		r.protobuf = r.encode(runtime.ContentTypeProtobuf+";stream=watch", protobufEvent, updates)
	}
	// Collecting now keeps this process's collector out of the first peer's run.
	debug.FreeOSMemory()
	server := httptest.NewUnstartedServer(r)
	server.EnableHTTP2 = true
	server.TLS = &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
	server.StartTLS()
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	measure.Must(json.NewEncoder(os.Stdout).Encode(map[string]string{"server": server.URL, "ca": string(ca)}))
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		r.sendUpdates <- struct{}{}
	}
}

func (r *replay) encode(contentType string, event func(string, []byte) []byte, updates [][]byte) *frames {
	encoded := &frames{contentType: contentType}
	for _, object := range r.objects {
		encoded.list = append(encoded.list, event("ADDED", object))
	}
	end := fmt.Appendf(nil, `{"apiVersion":%q,"kind":%q,"metadata":{"resourceVersion":%q,"annotations":{%q:"true"}}}`,
		r.kind.APIVersion, r.kind.Kind, listVersion, metav1.InitialEventsAnnotationKey)
	encoded.list = append(encoded.list, event("BOOKMARK", end))
	for _, object := range updates {
		encoded.updates = append(encoded.updates, event("MODIFIED", object))
	}
	return encoded
}

func (r *replay) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	query := request.URL.Query()
	if document, found := discovery[request.URL.Path]; found {
		fmt.Fprint(w, document)
	} else if watch, _ := strconv.ParseBool(query.Get("watch")); watch {
		r.watch(w, request)
	} else {
		// This server does not page. A list of one only asks for the version, as keelson does during a long stream.
		items := r.objects
		if query.Get("limit") == "1" {
			items = items[:1]
		}
		fmt.Fprintf(w, `{"apiVersion":%q,"kind":"%sList","metadata":{"resourceVersion":%q},"items":[%s]}`,
			r.kind.APIVersion, r.kind.Kind, listVersion, bytes.Join(items, []byte(",")))
	}
}

func (r *replay) watch(w http.ResponseWriter, request *http.Request) {
	encoded := r.json
	if r.protobuf != nil && strings.Contains(request.Header.Get("Accept"), runtime.ContentTypeProtobuf) {
		encoded = r.protobuf
	} else if r.protobuf != nil && strings.Contains(request.UserAgent(), "kubernetes/") {
		panic("a Go client did not ask for protobuf, so its figures would not be its best")
	}
	w.Header().Set("Content-Type", encoded.contentType)
	out := bufio.NewWriterSize(w, 32<<10)
	send := func(events ...[]byte) {
		for _, event := range events {
			_, _ = out.Write(event)
		}
		_ = out.Flush()
		w.(http.Flusher).Flush()
	}

	send()
	if request.URL.Query().Get("sendInitialEvents") == "true" {
		send(encoded.list...)
	}
	select {
	case <-request.Context().Done():
		return
	case <-r.sendUpdates:
	}
	send(encoded.updates[:*burst]...)
	if paced := encoded.updates[*burst:]; len(paced) > 0 {
		// The peer works off the burst first, or the paced events would queue up behind it.
		time.Sleep(2 * time.Second)
		ticker := time.NewTicker(10 * time.Millisecond)
		defer ticker.Stop()
		for _, event := range paced {
			<-ticker.C
			send(event)
		}
	}
	<-request.Context().Done()
}

func jsonEvent(eventType string, object []byte) []byte {
	return fmt.Appendf(nil, "{\"type\":%q,\"object\":%s}\n", eventType, object)
}

func protobufEvent(eventType string, object []byte) []byte {
	var pod corev1.Pod
	var encoded bytes.Buffer
	measure.Must(json.Unmarshal(object, &pod))
	measure.Must(codec.Encode(&pod, &encoded))
	event, err := (&metav1.WatchEvent{Type: eventType, Object: runtime.RawExtension{Raw: encoded.Bytes()}}).Marshal()
	measure.Must(err)
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(event))), event...)
}

func lines(path string) [][]byte {
	content, err := os.ReadFile(path)
	measure.Must(err)
	if len(content) == 0 {
		return nil
	}
	return bytes.Split(bytes.TrimSpace(content), []byte("\n"))
}

const version = `{"groupVersion":"example.com/v1","version":"v1"}`

var discovery = map[string]string{
	"/api":  `{"kind":"APIVersions","versions":["v1"]}`,
	"/apis": `{"kind":"APIGroupList","apiVersion":"v1","groups":[{"name":"example.com","versions":[` + version + `],"preferredVersion":` + version + `}]}`,
	"/api/v1": `{"kind":"APIResourceList","groupVersion":"v1","resources":[` +
		`{"name":"pods","singularName":"pod","kind":"Pod","namespaced":true,"verbs":["list","watch"]}]}`,
	"/apis/example.com/v1": `{"kind":"APIResourceList","groupVersion":"example.com/v1","resources":[` +
		`{"name":"databases","singularName":"database","kind":"Database","namespaced":true,"verbs":["list","watch"]}]}`,
}
