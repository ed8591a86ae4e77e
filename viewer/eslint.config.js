import js from '@eslint/js';

const banned = (message, ...selectors) => selectors.map((selector) => ({ selector, message }));

export default [
  js.configs.recommended,
  {
    ignores: ['eslint.config.js'],
    rules: {
      'no-undef': 'off', // tsc knows the browser's names
      eqeqeq: 'error',
      'no-eval': 'error',
      'no-implied-eval': 'error',
      'no-new-func': 'error',
      'no-shadow': 'error',
      'no-var': 'error',
      'prefer-const': 'error',
      'max-lines': ['error', 600],
      'no-restricted-syntax': [
        'error',
        ...banned(
          'A name from a recording must stay text.',
          'MemberExpression[property.name=/^(innerHTML|outerHTML|insertAdjacentHTML|srcdoc)$/]',
        ),
        ...banned(
          'embed.cmake cannot join this form.',
          'ImportDefaultSpecifier',
          'ImportNamespaceSpecifier',
          'ImportExpression',
          'ExportDefaultDeclaration',
          'ExportAllDeclaration',
          'ExportSpecifier',
          'ExportNamedDeclaration > VariableDeclaration[kind="let"]',
        ),
      ],
    },
  },
];
