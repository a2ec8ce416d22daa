// The managed roles, and their rights to topics.

import { actionButton } from '../lib/actions.js';
import { find, InputError, send } from '../lib/api.js';
import { html } from '../lib/dom.js';
import { empty, field, identifier, pager, soft, table } from '../lib/parts.js';
import { topicName } from '../lib/trail.js';

/** @import { Action } from '../lib/actions.js' */
/** @import { List, Role, Tab } from '../lib/types.js' */

const pageSize = 50;
const ruleHelp = 'Write one rule on each line: read, write, readwrite or deny, and then a topic filter. %u stands for the user, and %c for the client id.';

/** @param {string} name */
const rolePath = (name) => `v1/roles/${encodeURIComponent(name)}`;

export const unmanaged = () => empty('This node has no managed users or roles', 'Turn them on in its config, and start it again.', 'auth: {managed_users: true}');

/**
 * @param {Record<string, string>} query
 * @returns {Tab}
 */
export function rolesTab(query) {
  /** @type {Role[]} */
  let listed = [];
  /** @param {Role} role as it was when its row was drawn */
  const buttons = (role) => html('div', { class: 'row actions' },
    actionButton('Edit', () => editRole(listed.find(({ name }) => name === role.name) ?? role)),
    actionButton('Delete', () => ({
      title: 'Delete this role?', confirm: 'Delete', destructive: true,
      text: ['The rules of ', identifier(role.name), ' stop applying to its users at once.'],
      run: () => send('DELETE', rolePath(role.name)).then(() => `Deleted the role ${role.name}.`),
    })));
  return {
    add: actionButton('Add role', addRole),
    async read() {
      /** @type {List<Role> | undefined} */
      const list = await find('v1/roles', { after: query.after, limit: pageSize });
      if (!list) return unmanaged();
      listed = list.items;
      if (listed.length === 0) return empty('There are no managed roles', 'A role gives its users rights to topics. The roles admin and auditor are built in.');
      return [
        table(listed, [['Role', (r) => identifier(r.name), 'text'], ['Rules', rights, 'text'], ['', buttons, 'number']], (r) => r.name),
        pager('users', query, list.next, { subject: 'roles' })];
    },
  };
}

/** @param {Role} role whose ACLs are those that mosquitto_ctrl has set */
const rights = ({ rules, acls }) => [
  ...rules.map(({ access, topic }) => html('div', {}, soft(`${access} `), topicName(topic))),
  ...acls.map(({ allow, acltype, topic }) => html('div', {}, soft(`${allow ? 'allow' : 'deny'} ${acltype} `), topicName(topic))),
];

/** @param {Role['rules']} rules */
const rulesField = (rules) => field('Rules',
  html('textarea', { name: 'rules', rows: 6, spellcheck: 'false', placeholder: 'readwrite dock/%u/#' }, rules.map(({ access, topic }) => `${access} ${topic}`).join('\n')), 'whole');

/**
 * @param {string} name
 * @param {string} text of rulesField
 */
function saveRole(name, text) {
  const rules = text.split('\n').map((line) => line.trim()).filter(Boolean).map((line) => {
    const [, access, topic = line] = /^(read|write|readwrite|deny)\s+(.*)$/i.exec(line) ?? [];
    if (!access) throw new InputError(`The rule “${line}” needs read, write, readwrite or deny, and then a topic filter.`);
    return { access, topic };
  });
  return send('PUT', rolePath(name), { rules });
}

/** @returns {Action} */
const addRole = () => ({
  title: 'Add a role', confirm: 'Add role', text: ruleHelp,
  fields: [field('Name', html('input', { name: 'name', required: true, pattern: '.*\\S.*', autocomplete: 'off' }), 'whole'), rulesField([])],
  async run({ name = '', rules = '' }) {
    if (await find(rolePath(name.trim()))) throw new InputError('There is a role of this name already.');
    await saveRole(name.trim(), rules);
    return `Added the role ${name.trim()}.`;
  },
});

/**
 * @param {Role} role
 * @returns {Action}
 */
const editRole = (role) => ({
  title: `Edit ${role.name}`, confirm: 'Save', text: ruleHelp, fields: [rulesField(role.rules)],
  run: ({ rules = '' }) => saveRole(role.name, rules).then(() => `Saved the role ${role.name}.`),
});
