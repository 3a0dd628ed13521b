// What this browser remembers. The first choice of each is the default.

const CHOICES = { theme: ["auto", "light", "dark"], zone: ["local", "UTC"] };

/** @param {keyof typeof CHOICES} name */
function stored(name) {
  return CHOICES[name].find((choice) => choice === localStorage.getItem(`gapless.${name}`)) ?? CHOICES[name][0];
}

export const settings = { theme: stored("theme"), zone: stored("zone") };

/** Moves a setting on to its next choice. @param {keyof typeof CHOICES} name */
export function cycle(name) {
  const choices = CHOICES[name];
  settings[name] = choices[(choices.indexOf(settings[name]) + 1) % choices.length];
  localStorage.setItem(`gapless.${name}`, settings[name]);
  applyTheme();
}

function applyTheme() {
  document.documentElement.dataset.theme = settings.theme;
}

applyTheme();
