// Drives headless Chromium over its debugging pipe, with real pointer and key events.
'use strict';
const {spawn} = require('node:child_process');
const {once} = require('node:events');
const fs = require('node:fs');
const path = require('node:path');
const {pathToFileURL} = require('node:url');

class Browser {
  #pending = new Map();
  #lastId = 0;
  #onLoad = () => {};
  requests = [];
  errors = [];

  static async start() {
    const browser = new Browser();
    const {targetId} = await browser.send('Target.createTarget', {url: 'about:blank'});
    const {sessionId} = await browser.send('Target.attachToTarget', {targetId, flatten: true});
    browser.sessionId = sessionId;
    for (const domain of ['Page', 'Runtime', 'Network', 'Log']) await browser.send(`${domain}.enable`);
    return browser;
  }

  constructor() {
    this.child = spawn('chromium', [
      '--headless', '--disable-gpu', '--disable-quic', '--no-first-run', '--disable-sync',
      '--disable-background-networking', '--disable-component-update', '--hide-scrollbars',
      '--remote-debugging-pipe', `--user-data-dir=${fs.mkdtempSync(path.resolve('profile-'))}`,
      ...(process.getuid() === 0 ? ['--no-sandbox'] : []),
    ], {stdio: ['ignore', 'ignore', 'pipe', 'pipe', 'pipe']});

    let log = '';
    let unread = '';
    this.child.stderr.on('data', (text) => (log += text));
    this.child.on('exit', () => {
      if (!this.stopping) throw new Error(`Chromium ended early:\n${log}`);
    });
    this.child.stdio[4].setEncoding('utf8').on('data', (text) => {
      const messages = (unread + text).split('\0');
      unread = messages.pop();
      for (const message of messages) this.#dispatch(JSON.parse(message));
    });
  }

  #dispatch({id, result, error, method, params}) {
    if (id) this.#pending.get(id)(result, error);
    else if (method === 'Page.loadEventFired') this.#onLoad();
    else if (method === 'Network.requestWillBeSent') this.requests.push(params.request.url);
    else if (method === 'Runtime.exceptionThrown') this.errors.push(params.exceptionDetails);
    else if (method === 'Log.entryAdded' && params.entry.level === 'error') this.errors.push(params.entry);
  }

  send(method, params = {}) {
    const id = ++this.#lastId;
    this.child.stdio[3].write(`${JSON.stringify({id, method, params, sessionId: this.sessionId})}\0`);
    return new Promise((resolve, reject) => this.#pending.set(id, (result, error) =>
      (error ? reject(new Error(`${method}: ${error.message}`)) : resolve(result))));
  }

  async open(file, {width = 1200, height = 1000, scheme = 'light'} = {}) {
    await this.send('Emulation.setDeviceMetricsOverride', {width, height, deviceScaleFactor: 1, mobile: false});
    await this.send('Emulation.setEmulatedMedia', {features: [{name: 'prefers-color-scheme', value: scheme}]});
    const loaded = new Promise((resolve) => (this.#onLoad = resolve));
    await this.send('Page.navigate', {url: pathToFileURL(file).href});
    await loaded;
  }

  // Runs the function in the page.
  async evaluate(callback, ...values) {
    const expression = `(${callback})(...${JSON.stringify(values)})`;
    const {result, exceptionDetails} = await this.send('Runtime.evaluate', {expression, returnByValue: true});
    if (exceptionDetails) throw new Error(result.description);
    return result.value;
  }

  // Waits until the function returns true: the page may handle an event after the browser has reported it sent.
  async until(callback) {
    while (!(await this.evaluate(callback))) await new Promise((resolve) => setTimeout(resolve, 20));
  }

  texts(selector) {
    return this.evaluate((s) => [...document.querySelectorAll(s)].map((e) => e.textContent.trim()), selector);
  }

  rows(selector) {
    return this.evaluate((s) => Object.fromEntries([...document.querySelectorAll(`${s} tr`)].map((row) => {
      const [name, ...cells] = [...row.cells].map((cell) => cell.textContent.trim());
      return [name, cells];
    })), selector);
  }

  box(selector) {
    return this.evaluate((s) => document.querySelector(s).getBoundingClientRect().toJSON(), selector);
  }

  mouse(type, x, y, more = {}) {
    return this.send('Input.dispatchMouseEvent', {type, x, y, ...more});
  }

  async drag(from, to, y) {
    await this.mouse('mousePressed', from, y, {button: 'left', clickCount: 1});
    await this.mouse('mouseMoved', to, y, {button: 'left', buttons: 1});
    await this.mouse('mouseReleased', to, y, {button: 'left', clickCount: 1});
  }

  async click(selector) {
    const {x, y, width, height} = await this.box(selector);
    await this.drag(x + width / 2, x + width / 2, y + height / 2);
  }

  async press(key) {
    for (const type of ['keyDown', 'keyUp']) await this.send('Input.dispatchKeyEvent', {type, key});
  }

  // Saves a screenshot, if SCREENSHOTS names a folder.
  async screenshot(name) {
    if (!process.env.SCREENSHOTS) return;
    const {data} = await this.send('Page.captureScreenshot');
    fs.writeFileSync(path.join(process.env.SCREENSHOTS, `${name}.png`), data, 'base64');
  }

  async stop() {
    this.stopping = true;
    this.child.stdio[3].end();
    await once(this.child, 'close');
  }
}

module.exports = {Browser};
