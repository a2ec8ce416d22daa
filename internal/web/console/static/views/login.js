// Logs in and out. Either loads the page again, so that nothing of the last user stays in it.

import { address, explainFailure, send, withQuery } from '../lib/api.js';
import { html, show } from '../lib/dom.js';
import { card, field, form, notice, soft } from '../lib/parts.js';

/** @import { LoginState } from '../lib/types.js' */

/** What the codes mean with which single sign-on comes back. */
const providerFailures = new Map([
  ['unavailable', 'The identity provider does not answer. Try again later.'],
  ['forbidden', 'This user or address is banned from this node.'],
]);

/** Returns why single sign-on has just failed, or "", and takes that out of the address. */
export function takeProviderFailure() {
  const code = new URLSearchParams(location.search).get('login_error');
  if (code === null) return '';
  history.replaceState(history.state, '', address(location.pathname + location.hash));
  return providerFailures.get(code) ?? 'Single sign-on did not confirm the login. Try again. The audit trail has the reason.';
}

/**
 * @param {LoginState} ways
 * @param {string} failure why the last try failed, or ""
 * @param {(() => void) | undefined} cancel for a visitor who may look around without a login
 */
export function loginPage(ways, failure, cancel) {
  const outcome = html('div', { role: 'alert' }, failure && notice('bad', 'Not logged in.', failure));
  const password = html('input', { name: 'password', type: 'password', autocomplete: 'current-password', required: true });
  const byPassword = form('Log in', [
    field('User', html('input', { name: 'user', autocomplete: 'username', autocapitalize: 'none', spellcheck: 'false', required: true }), 'whole'),
    field('Password', password, 'whole'),
  ], async (credentials) => {
    try {
      await send('POST', 'v1/login', credentials);
      location.reload();
    } catch (error) {
      show(outcome, notice('bad', 'Not logged in.', explainFailure(error)));
      password.select();
    }
  });
  const stay = html('button', { type: 'button', class: 'quiet', hidden: !cancel }, 'Go on without a login');
  stay.addEventListener('click', () => cancel?.());
  return html('div', { class: 'login' }, card('', html('div', { class: 'inset stack' },
    html('h1', {}, 'Log in to Waybill'),
    outcome,
    ways.oidc && html('a', { class: 'button', href: withQuery('v1/login/oidc', { return: location.hash.slice(1) }) }, 'Log in with single sign-on'),
    ways.password && byPassword,
    !ways.oidc && !ways.password && soft('This node has no login for a browser. Its operator can set auth.managed_users, auth.password_file or auth.jwt.client_id.'),
    stay)));
}

/** Also leaves the address, which may hold what the user searched for. */
export async function logOut() {
  await send('POST', 'v1/logout');
  history.replaceState(null, '', address(location.pathname));
  location.reload();
}
