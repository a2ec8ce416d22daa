// The managed users, with tabs for the roles and the bans.

import { actionButton } from '../lib/actions.js';
import { find, get, InputError, send } from '../lib/api.js';
import { html, show } from '../lib/dom.js';
import { badge, card, empty, field, heading, identifier, input, inset, link, pager, search, select, soft, table } from '../lib/parts.js';
import { banButton, bansTab } from './bans.js';
import { adminsOnly } from './clients.js';
import { rolesTab, unmanaged } from './roles.js';

/** @import { List, Role, Tab, User, ViewMaker } from '../lib/types.js' */

const pageSize = 50;
const offeredRoles = 1000;
const builtInRoles = ['admin', 'auditor'];

/** @type {ViewMaker} */
export function users({ me, subject, query }) {
  const lead = 'Who may log in, and what they may do. A change applies at once, on all of this member’s nodes.';
  if (!me.admin) return { parts: [heading('Users', lead), adminsOnly('users')] };
  const tabs = [{ path: '', title: 'Users', make: usersTab }, { path: 'roles', title: 'Roles', make: rolesTab }, { path: 'bans', title: 'Bans', make: bansTab }];
  const open = tabs.find(({ path }) => path === subject), tab = (open?.make ?? usersTab)(query), results = html('div');
  const links = tabs.map((t) => html('a', { href: link('users', t.path), 'aria-current': t === open && 'page' }, t.title));
  return {
    parts: [heading(open?.title ?? 'Users', lead, tab.add), html('nav', { class: 'tabs', 'aria-label': 'Users, roles and bans' }, links), ...(tab.filters ? [tab.filters] : []), results],
    refresh: async () => show(results, card('', await tab.read())),
  };
}

/** @param {string} name */
const userPath = (name) => `v1/users/${encodeURIComponent(name)}`;

/**
 * @param {Record<string, string>} query
 * @returns {Tab}
 */
function usersTab(query) {
  /** @type {User[]} */
  let listed = [];
  let roles = builtInRoles;
  /** @param {User} user as it was when its row was drawn */
  const buttons = (user) => html('div', { class: 'row actions' },
    actionButton('Edit', () => editUser(listed.find(({ name }) => name === user.name) ?? user, roles)),
    banButton('Ban', { user: user.name }),
    actionButton('Delete', () => ({
      title: 'Delete this user?', confirm: 'Delete', destructive: true,
      text: [identifier(user.name), ' is logged out everywhere, and cannot log in again.'],
      run: () => send('DELETE', userPath(user.name)).then(() => `Deleted the user ${user.name}.`),
    })));
  return {
    add: actionButton('Add user', () => addUser(roles)),
    filters: card('', inset(search('users', [field('Name starts with', input('prefix', query.prefix))]))),
    async read() {
      /** @type {List<User> | undefined} */
      const list = await find('v1/users', { prefix: query.prefix, after: query.after, limit: pageSize });
      if (!list) return unmanaged();
      /** @type {List<Role>} */
      const managed = await get('v1/roles', { limit: offeredRoles });
      [listed, roles] = [list.items, [...builtInRoles, ...managed.items.map(({ name }) => name)]];
      if (listed.length === 0) return empty(query.prefix ? 'No user matches' : 'There are no managed users', 'Users of the password file, and those who bring a token, are not listed here.');
      return [table(listed, [
        ['User', (u) => [identifier(u.name), ' ', u.disabled && badge('Disabled', 'warn'), ' ', !u.has_password && badge('No password')], 'text'],
        ['Roles', (u) => [...u.roles.map((role) => badge(role, 'accent')), ...u.groups.map((group) => badge(`group ${group}`))].flatMap((b) => [b, ' ']), 'text'],
        ['Client id', (u) => (u.client_id ? identifier(u.client_id) : soft('Any')), 'text'],
        ['', buttons, 'number'],
      ], (u) => u.name), pager('users', query, list.next)];
    },
  };
}

/**
 * @param {string} passwordLabel
 * @param {string[]} roles
 * @param {User} [user]
 */
function userFields(passwordLabel, roles, user) {
  const boxes = [...new Set([...roles, ...user?.roles ?? []])].map((role) =>
    html('label', {}, html('input', { type: 'checkbox', name: `role:${role}`, checked: user?.roles.includes(role) }), identifier(role)));
  return [
    field(passwordLabel, html('input', { name: 'password', type: 'password', autocomplete: 'new-password' }), 'whole'),
    html('fieldset', {}, html('legend', {}, 'Roles'), boxes),
    field('Only with the client id', input('client_id', user?.client_id, 'Any')),
    field('Login', select('disabled', { '': 'Enabled', yes: 'Disabled' }, user?.disabled ? 'yes' : ''), 'short'),
  ];
}

/**
 * @param {string} name
 * @param {Record<string, string>} values of userFields
 */
function saveUser(name, { password, client_id, disabled, ...boxes }) {
  const roles = Object.keys(boxes).map((box) => box.slice('role:'.length));
  return send('PUT', userPath(name), { password: password || undefined, client_id, disabled: Boolean(disabled), roles });
}

/** @param {string[]} roles */
const addUser = (roles) => ({
  title: 'Add a user', confirm: 'Add user',
  fields: [field('Name', html('input', { name: 'name', required: true, pattern: '.*\\S.*', autocomplete: 'off' }), 'whole'), ...userFields('Password', roles)],
  async run(/** @type {Record<string, string>} */ { name = '', ...values }) {
    if (await find(userPath(name.trim()))) throw new InputError('There is a user of this name already.');
    await saveUser(name.trim(), values);
    return `Added the user ${name.trim()}.`;
  },
});

/**
 * @param {User} user
 * @param {string[]} roles
 */
const editUser = (user, roles) => ({
  title: `Edit ${user.name}`, confirm: 'Save',
  fields: userFields('New password, or nothing to keep it', roles, user),
  run: (/** @type {Record<string, string>} */ values) => saveUser(user.name, values).then(() => `Saved the user ${user.name}.`),
});
