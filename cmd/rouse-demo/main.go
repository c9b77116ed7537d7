// Command rouse-demo is the app that `rouse up --demo` runs in a sandbox. It
// counts visits twice: in memory, which a pause or a hibernation keeps, and in
// a file, which a stop keeps too.
package main

import (
	"fmt"
	"log"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"

	"github.com/rouse-proxy/rouse/internal/durable"
)

const file = "/var/visits"

func main() {
	saved, _ := os.ReadFile(file) // Missing before the first visit.
	onDisk, _ := strconv.Atoi(string(saved))
	inMemory := 0
	var mu sync.Mutex
	http.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		if _, err := durable.Write(file, strings.NewReader(strconv.Itoa(onDisk+1)), 0o644, nil); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		inMemory++
		onDisk++
		w.Header().Set("Cache-Control", "no-store")
		fmt.Fprintf(w, "count in memory: %d\ncount on disk:   %d\n", inMemory, onDisk)
	})
	log.Fatal(http.ListenAndServe(":3000", nil))
}
