// Package browsertest drives Chromium for tests, through the WebDriver protocol of chromedriver.
package browsertest

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/scheduld/scheduld/internal/testkit"
)

// Keys for [Browser.Press].
const (
	Tab    = "\ue004"
	Enter  = "\ue007"
	Escape = "\ue00c"
)

// An Object is one of JSON.
type Object = map[string]any

// A Browser has one window. It ends with its test.
type Browser struct {
	t   testing.TB
	url string
}

// Start skips the test if Chromium is not installed.
func Start(t testing.TB) *Browser {
	t.Helper()
	chromium := testkit.Program(t, "chromium", "chromium")
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--disable-dev-shm-usage", "--no-first-run", "--window-size=1280,800",
		"--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-proxy-server",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // as root it does not start otherwise
	}
	b := &Browser{t, startDriver(t)}
	var session struct{ SessionID string }
	b.call("/session", Object{"capabilities": Object{"alwaysMatch": Object{
		"goog:chromeOptions": Object{"binary": chromium, "args": args},
		"goog:loggingPrefs":  Object{"browser": "ALL", "performance": "ALL"},
	}}}, &session)
	b.url += "/session/" + session.SessionID
	return b
}

func startDriver(t testing.TB) (url string) {
	t.Helper()
	driver := exec.Command(testkit.Program(t, "chromedriver", "chromium-driver"), "--port=0")
	driver.Env = append(os.Environ(), "TMPDIR="+testkit.ShortTempDir(t))
	driver.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	stdout := testkit.Must(driver.StdoutPipe())
	if err := driver.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = syscall.Kill(-driver.Process.Pid, syscall.SIGKILL) // the browser is in its group
		_ = driver.Wait()
	})
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		// It wants the port that it got for one version of IP for the other too, where that may be taken.
		if strings.Contains(lines.Text(), "port not available") {
			return startDriver(t)
		}
		if _, port, ok := strings.Cut(lines.Text(), "started successfully on port "); ok {
			go func() { _, _ = io.Copy(io.Discard, stdout) }()
			return "http://127.0.0.1:" + strings.TrimSuffix(port, ".")
		}
	}
	t.Fatal("chromedriver ended before it named its port")
	return ""
}

func (b *Browser) try(path string, in, out any) error {
	client := http.Client{Timeout: 2 * testkit.Patience}
	response, err := client.Post(b.url+path, "application/json", bytes.NewReader(testkit.Must(json.Marshal(in))))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		said, _ := io.ReadAll(response.Body)
		return fmt.Errorf("%s %v: %.300s", path, in, said)
	}
	return json.NewDecoder(response.Body).Decode(&struct{ Value any }{out})
}

func (b *Browser) call(path string, in, out any) {
	b.t.Helper()
	if err := b.try(path, in, out); err != nil {
		b.t.Fatal(err)
	}
}

// Open goes to a URL, and waits until it has loaded.
func (b *Browser) Open(url string) {
	b.t.Helper()
	b.call("/url", Object{"url": url}, nil)
}

// DevTools sends a command of the DevTools protocol.
func (b *Browser) DevTools(command string, params Object) {
	b.t.Helper()
	b.call("/goog/cdp/execute", Object{"cmd": command, "params": params}, nil)
}

// SetHidden minimizes the window, or brings it back.
func (b *Browser) SetHidden(hidden bool) {
	b.t.Helper()
	b.call(map[bool]string{true: "/window/minimize", false: "/window/maximize"}[hidden], Object{}, nil)
	b.Await(fmt.Sprint("document.hidden === ", hidden))
}

func (b *Browser) eval(expression string) (text string, err error) {
	script := "const $ = (s) => document.querySelector(s), $$ = (s) => [...document.querySelectorAll(s)]; return (async () => String(" + expression + "))()"
	err = b.try("/execute/sync", Object{"script": script, "args": []any{}}, &text)
	return text, err
}

// Eval returns the value of a JavaScript expression as text. It may use await, and $ and $$ as in a console.
func (b *Browser) Eval(expression string) string {
	b.t.Helper()
	text, err := b.eval(expression)
	if err != nil {
		b.t.Fatal(err)
	}
	return text
}

// Await waits until an expression is true.
func (b *Browser) Await(expression string) {
	b.t.Helper()
	testkit.Eventually(b.t, expression, func() bool {
		text, _ := b.eval(expression) // it fails while its elements are not there
		return text == "true"
	})
}

// AwaitText waits until the element of a selector shows that text.
func (b *Browser) AwaitText(selector, text string) {
	b.t.Helper()
	b.Await(fmt.Sprintf("$(%q).innerText.includes(%q)", selector, text))
}

// Click waits for the element of a selector, and clicks it with the pointer.
func (b *Browser) Click(selector string) {
	b.t.Helper()
	b.Await(fmt.Sprintf("$(%q) !== null", selector))
	var element map[string]string
	b.call("/element", Object{"using": "css selector", "value": selector}, &element)
	for _, id := range element { // its one key is a constant of the protocol
		b.call("/element/"+id+"/click", Object{}, nil)
	}
}

// Press types keys into whatever has the focus.
func (b *Browser) Press(keys string) {
	b.t.Helper()
	var strokes []Object
	for _, key := range keys {
		strokes = append(strokes, Object{"type": "keyDown", "value": string(key)}, Object{"type": "keyUp", "value": string(key)})
	}
	b.call("/actions", Object{"actions": []Object{{"type": "key", "id": "keyboard", "actions": strokes}}}, nil)
}

// Console returns what was logged since the last call, script errors and policy violations included.
func (b *Browser) Console() []string {
	b.t.Helper()
	return b.log("browser")
}

// Requests returns the HTTP URLs that pages asked for since the last call.
func (b *Browser) Requests() (urls []string) {
	b.t.Helper()
	for _, entry := range b.log("performance") {
		var e struct {
			Message struct {
				Params struct{ Request struct{ URL string } }
			}
		}
		if json.Unmarshal([]byte(entry), &e) == nil && strings.HasPrefix(e.Message.Params.Request.URL, "http") {
			urls = append(urls, e.Message.Params.Request.URL)
		}
	}
	return urls
}

func (b *Browser) log(kind string) (messages []string) {
	b.t.Helper()
	var entries []struct{ Message string }
	b.call("/se/log", Object{"type": kind}, &entries)
	for _, entry := range entries {
		messages = append(messages, entry.Message)
	}
	return messages
}
