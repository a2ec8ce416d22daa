// Switches between the light and the dark theme. Until the user chooses one, the page follows the system.

import { byId, show } from './dom.js';
import { icon } from './parts.js';

const systemIsDark = matchMedia('(prefers-color-scheme: dark)');
const sun = 'M12 8a4 4 0 100 8 4 4 0 000-8M12 2v2M12 20v2M2 12h2M20 12h2M5 5l1 1M18 18l1 1M5 19l1-1M18 6l1-1';
const moon = 'M20 14A8 8 0 1110 4a7 7 0 0010 10z';

export function applyTheme() {
  const chosen = localStorage.getItem('theme'), dark = chosen ? chosen === 'dark' : systemIsDark.matches;
  if (chosen) document.documentElement.dataset.theme = chosen;
  const button = byId('theme');
  button.title = button.ariaLabel = `Switch to the ${dark ? 'light' : 'dark'} theme`;
  show(button, icon(dark ? sun : moon));
  button.onclick = () => {
    localStorage.setItem('theme', dark ? 'light' : 'dark');
    applyTheme();
  };
  systemIsDark.onchange = applyTheme;
}
