// Buttons that change something on the node. Each asks first, in a dialog that also shows a refusal.

import { explainFailure } from './api.js';
import { byId, html, show } from './dom.js';
import { form, notice } from './parts.js';

/** @import { Child } from './dom.js' */

/**
 * @typedef {object} Action
 * @property {string} title
 * @property {Child | Child[]} [text] what will happen
 * @property {Child[]} [fields]
 * @property {string} confirm the label of the button that does it
 * @property {boolean} [destructive]
 * @property {(values: Record<string, string>) => Promise<string>} run returns a sentence that says what was done
 */

/**
 * @param {string} label
 * @param {() => Action} describe called when the button is pressed
 */
export function actionButton(label, describe) {
  const button = html('button', { type: 'button', name: label }, label);
  button.addEventListener('click', () => ask(describe()));
  return button;
}

/** @param {Action} action */
function ask({ title, text, fields = [], confirm, destructive, run }) {
  const failure = html('div', { role: 'alert' }), cancel = html('button', { type: 'button', autofocus: fields.length === 0 }, 'Cancel');
  let running = false;
  const entries = form(confirm, [...fields, failure, cancel], async (values) => {
    if (running) return;
    running = true;
    try {
      const done = await run(values);
      dialog.close();
      announce(done);
    } catch (error) {
      show(failure, notice('bad', 'Not done.', explainFailure(error)));
    } finally {
      running = false;
    }
  });
  const dialog = html('dialog', { class: destructive && 'destructive', 'aria-label': title },
    html('div', { class: 'stack' }, html('h2', {}, title), text && html('p', {}, text), entries));
  cancel.addEventListener('click', () => dialog.close());
  dialog.addEventListener('close', () => dialog.remove());
  byId('view').append(dialog);
  dialog.showModal();
}

/**
 * Says what was done until the view changes, and has the view refresh.
 * @param {string} sentence
 */
function announce(sentence) {
  show(byId('done'), notice('good', sentence));
  byId('view').focus({ preventScroll: true }); // The button's row may be about to go.
  dispatchEvent(new Event('acted'));
}
